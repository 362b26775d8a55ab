#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "launcher/text.h"
#include "tests/launcher/confine/confined_test.h"

namespace partune::launcher {
namespace {

using Operations = std::vector<std::string>;

// Deep enough that no link which an operation makes can lead out of the scratch folder.
constexpr const char* kEnterTree = "cd 1/2/3/4/5/6 && ";
constexpr const char* kMakeTree = R"(rm -rf 1; mkdir -p 1/2/3/4/5/6; cd 1/2/3/4/5/6
  mkdir -p a/a/b a/b b/c; for file in c a/c a/a/c a/a/b/a b/a; do echo "old $file" >$file; done
  ln -s a/a l; ln -s ../c a/l; ln -s ../a/b/c b/l; ln -s ../l b/b)";

rc::Gen<std::string> any_path() {
  const auto name = rc::gen::element<std::string>("a", "a", "b", "b", "c", "l");
  return rc::gen::apply(
      [](const std::string& first, const std::string& second, const std::string& third, int form) {
        const std::string forms[] = {first,
                                     first,
                                     first + "/" + second,
                                     first + "/" + second,
                                     first + "/" + second,
                                     first + "/" + second + "/" + third,
                                     first + "/" + second + "/" + third,
                                     "./" + first + "//" + second + "/"};
        return forms[form];
      },
      name, name, name, rc::gen::resize(100, rc::gen::inRange(0, 8)));
}

rc::Gen<Operations> any_operations(const std::string& verbs) {
  const auto operation = rc::gen::apply(
      [](const std::string& folder, const std::string& verb, const std::string& path,
         const std::string& other, bool goes_up) {
        const bool may_go_up =
            verb == "read" || verb == "stat" || verb == "list" || verb == "fopen";
        return folder + " " + verb + (goes_up && may_go_up ? " ../" : " ") + path + " " + other;
      },
      rc::gen::oneOf(rc::gen::just<std::string>("."), any_path()), rc::gen::elementOf(split(verbs)),
      any_path(), any_path(), rc::gen::arbitrary<bool>());
  return rc::gen::scale(2, rc::gen::container<Operations>(operation));
}

class ViewProperty : public ConfinedTest {
 protected:
  std::string results_of(const Operations& operations, const FileView* view, bool has_shortcut) {
    const std::string script =
        std::filesystem::absolute("tests/launcher/confine/file_operations.py");
    return output_of(kEnterTree + std::string(has_shortcut ? "" : "LD_PRELOAD= ") +
                         "exec python3 -S -I " + script + " \"$@\" '. everything . .'",
                     view, operations);
  }
};

// The first operations are a script's early lines, and the others a trial's.
RC_GTEST_FIXTURE_PROP(ViewProperty, OperationsHaveTheirUsualResultsAndChangeNothing, ()) {
  const std::string verbs =
      "write,append,update,create,truncate,mkdir,makedirs,unlink,rmdir,rmtree,rename,rename,rename,"
      "symlink,chmod,fchmod,utime,openat,read,fopen,stat,lstat,access,list,readlink,realpath";
  const Operations early = *any_operations(verbs);
  const Operations late = *any_operations(verbs + ",link");
  const bool has_shortcut = *rc::gen::weightedElement<bool>({{2, true}, {1, false}});

  output_of(kMakeTree, nullptr);
  const std::string before = real_tree();
  std::string confined;
  {
    const FileView script(plan("script"));
    confined = results_of(early, &script, has_shortcut);
    const FileView trial(plan("trial", &script));
    confined += results_of(late, &trial, has_shortcut);
  }
  RC_ASSERT(real_tree() == before);
  RC_ASSERT(!std::filesystem::exists(folder / "views"));

  std::string plain = results_of(early, nullptr, false);
  plain += results_of(late, nullptr, false);
  RC_ASSERT(plain.find("Traceback") == std::string::npos);
  const Operations seen = split(confined, '\n');
  const Operations expected = split(plain, '\n');
  const auto [one, other] = std::ranges::mismatch(seen, expected);
  RC_ASSERT((one == seen.end() ? "" : *one) == (other == expected.end() ? "" : *other));
}

}  // namespace
}  // namespace partune::launcher
