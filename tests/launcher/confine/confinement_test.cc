#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "launcher/confine/daemons.h"
#include "launcher/text.h"
#include "tests/launcher/confine/confined_test.h"

namespace partune::launcher {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::FieldsAre;

class Confinement : public ConfinedTest {
 protected:
  Confinement() {
    output_of("mkdir -p out/step data; echo real >out/step/model; echo rows >data/rows", nullptr);
  }

  // With the shortcut and without it, each in a new view, and then for real.
  void expect_as_usual(const std::string& line) {
    const std::string before = real_tree();
    std::vector<std::string> outputs;
    for (const std::string start : {"", "LD_PRELOAD= "}) {
      const FileView view(plan());
      outputs.push_back(output_of(start + "exec bash -ec \"$1\"", &view, {line + "; echo ended"}));
    }
    EXPECT_EQ(real_tree(), before);
    const std::string plain = output_of("exec bash -ec \"$1\"", nullptr, {line + "; echo ended"});
    EXPECT_TRUE(plain.ends_with("ended\n")) << plain;
    EXPECT_THAT(outputs, ElementsAre(plain, plain));
  }

  std::uint64_t bytes_stored() const {
    return to_int(output_of("du -sk ../views | cut -f1", nullptr)).value() * 1024ULL;
  }
};

TEST_F(Confinement, TheUsualToolsWork) {
  expect_as_usual(
      R"(cp -a out copy; mv out out.old; mkdir -p out/a/b/c/d/e/f/g; touch out/a/b/c/d/e/f/g/x
    tar cf all.tar data copy; rm -rf data; tar xf all.tar; sed -i s/rows/more/ data/rows
    chmod -R go-rwx out.old; ln -sfn out.old/step latest; cat latest/model data/rows; rm -r out all.tar
    find . -printf '%p %y %m\n' | sort; cd latest; pwd -P; realpath ../../data; ls ..; du -s . >/dev/null)");
}

TEST_F(Confinement, ALinkToAnOriginalIsThatFile) {
  expect_as_usual("cp -al data twin; test data/rows -ef twin/rows; rm data/rows; cat twin/rows");
}

TEST_F(Confinement, ProgramsThatItWritesRun) {
  expect_as_usual(
      R"(mkdir bin; cp /bin/dash bin/own; printf '#!%s/bin/own -e\necho $0 $@\n' $PWD >bin/say
    chmod +x bin/say; bin/say a 'b c'; PATH=$PWD/bin:$PATH say d; bin/own -c 'readlink /proc/$$/exe'
    mkdir new; cd new; ../bin/say; python3 -Sc 'import os; print(os.getcwd())')");
}

TEST_F(Confinement, PythonImportsWhatItHasJustWritten) {
  expect_as_usual(R"(touch -d 2020-01-01 .; python3 -BSc '
import importlib.util
print(importlib.util.find_spec("made"))
open("made.py", "w").write("print(7)\n")
import made')");
}

TEST_F(Confinement, SocketsPipesAndNamelessFilesWork) {
  expect_as_usual(R"(mkfifo pipe; echo through >pipe & cat pipe; cat <(echo a) - <<<b; python3 -Sc '
import os, socket
os.mkdir("s" * 60)
server, client = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
server.bind("s" * 60 + "/socket")
server.listen()
client.connect(server.getsockname())
socket.socket(socket.AF_UNIX).connect("s" * 60 + "/socket")
fd = os.open("data", os.O_TMPFILE | os.O_WRONLY)
os.write(fd, b"late")
os.link(f"/proc/self/fd/{fd}", "data/named", src_dir_fd=fd)
print(open("data/named").read())')");
}

TEST_F(Confinement, ADatagramSocketIsReachedByItsNameAndLeavesNothing) {
  const FileView view(plan());
  EXPECT_EQ(output_of(R"(python3 -Sc '
import socket
server, client = (socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) for _ in range(2))
server.bind("peer")
client.sendmsg([b"sent"], [], 0, "peer")
print(server.recv(9).decode())')",
                      &view),
            "sent\n");
  EXPECT_FALSE(fs::exists(work / "peer"));
}

TEST_F(Confinement, AFileThatAnotherProcessWritesIsOutOfReach) {
  const Descriptor log = open_log(work / "data/rows", false);
  const FileView view(plan());
  EXPECT_EQ(output_of("echo x >>/proc/$1/fd/$2; echo $?", &view,
                      {std::to_string(getpid()), std::to_string(log.get())}),
            "0\n");
  EXPECT_EQ(read("work/data/rows"), "rows\n");
}

TEST_F(Confinement, ALongListingSurvivesRemovalsAsItGoes) {
  output_of("cd data; touch $(seq -f 'a-rather-long-name-%g' 3000)", nullptr);
  expect_as_usual(R"(touch data/new; ls data | wc -l; python3 -Sc '
import os
for entry in os.scandir("data"):
    os.remove(entry)
os.rmdir("data")')");
}

TEST_F(Confinement, NothingGetsAtAnOriginalThroughADescriptorOrALink) {
  const std::string before = real_tree();
  ViewPlan with_notes = plan();
  with_notes.passages.add({folder / "notes"});
  const FileView view(with_notes);
  EXPECT_EQ(
      output_of(R"(exec 3<data/rows; echo x >/proc/self/fd/3; chmod 0 /dev/fd/3; mkdir ../notes
    ln out/step/model ../notes/hard; ln -s $PWD/out ../notes/soft; echo x >>../notes/hard
    echo y >../notes/soft/step/model; cat out/step/model; mv out/step ../notes/; ulimit -c unlimited
    chattr +d data 2>/dev/null; (sh -c 'kill -SEGV $$'; true) 2>/dev/null)",
                &view),
      "y\n");
  EXPECT_EQ(real_tree(), before);
  EXPECT_EQ(read("notes/hard") + read("notes/step/model"), "real\nx\ny\n");
}

TEST_F(Confinement, ReopeningItsOutputDoesNotEmptyIt) {
  const FileView view(plan());
  EXPECT_EQ(output_of("echo first; echo second >/dev/stderr", &view), "first\nsecond\n");
}

TEST_F(Confinement, ALargeFileIsNotCopiedToBeReplacedMovedOrRemoved) {
  output_of(
      "for name in a b c d e; do head -c 1M /dev/urandom >$name; truncate -s 100G $name; done",
      nullptr);
  const FileView view(plan());
  EXPECT_EQ(output_of("echo 1 >a; echo 2 >new; mv new b; mv c moved; rm d; chmod 600 e; ln e twin; "
                      "cat a b; stat -c %s moved twin",
                      &view),
            "1\n2\n107374182400\n107374182400\n");
  EXPECT_LT(bytes_stored(), 1 << 19);
}

TEST_F(Confinement, ViewsSeeTheirBaseAndNotEachOther) {
  const FileView script(plan("script"));
  output_of("rm -r out; echo made >config", &script);
  const FileView first(plan("first", &script));
  const FileView second(plan("second", &script));
  EXPECT_EQ(output_of("echo more >>config; touch mine; cat config; ls", &first),
            "made\nmore\nconfig\ndata\nmine\n");
  EXPECT_EQ(output_of("cat config; ls . ..", &second),
            "made\n.:\nconfig\ndata\n\n..:\nlog\nwork\n");
  EXPECT_THAT(first.changes(), ElementsAre(FieldsAre(work / "config", false, 10),
                                           FieldsAre(work / "mine", false, 0)));
  EXPECT_THAT(script.changes(),
              ElementsAre(FieldsAre(work / "config", false, 5), FieldsAre(work / "out", true, 0)));
  EXPECT_EQ(script.real_path(work / "out"), std::nullopt);
  EXPECT_EQ(fs::file_size(script.real_path(work / "config").value()), 5);
}

TEST_F(Confinement, NodesOfOneTrialShareWhatTheyWriteToASharedDisk) {
  ViewPlan other = plan();
  other.node = 1;
  other.node_count = 2;
  const FileView reader(other);
  {
    const FileView writer(plan());
    output_of("mkdir data/index; echo built >data/index/rows", &writer);
  }
  EXPECT_EQ(output_of("cat data/index/rows; ls data", &reader), "built\nindex\nrows\n");
}

TEST_F(Confinement, ACacheGainsFilesAndLosesNone) {
  const std::string hub = "~/.cache/huggingface/hub";
  const auto in_new_view = [&](const std::string& line) {
    const FileView view(plan());
    return output_of(line, &view);
  };
  in_new_view("mkdir -p " + hub + "; cd " + hub +
              "; echo a >part; mv part model; echo b >gone; rm gone; "
              "echo c >$0/fetched; mv $0/fetched .; echo secret >../token");
  EXPECT_EQ(output_of("cd ~; find . -type f | sort", nullptr),
            "./.cache/huggingface/hub/fetched\n./.cache/huggingface/hub/model\n");
  EXPECT_EQ(in_new_view("echo x >" + hub + "/model; rm -rf ~/.cache; ls -A ~"), "");
  EXPECT_EQ(output_of("cat " + hub + "/*", nullptr), "c\na\n");
}

TEST_F(Confinement, AVariableThatAScriptSetsMovesACacheButNotOntoTheWorkingFolder) {
  const FileView view(plan());
  output_of(
      "export TRITON_CACHE_DIR=$PWD/kernels TORCH_EXTENSIONS_DIR=$PWD; mkdir kernels; touch "
      "kernels/a b",
      &view);
  EXPECT_TRUE(fs::exists(work / "kernels/a"));
  EXPECT_FALSE(fs::exists(work / "b"));
}

TEST_F(Confinement, AWritableFolderOutlivesTheRemovalOfThoseAboveIt) {
  ViewPlan with_cache = plan();
  with_cache.passages.add({work / "out/cache"});
  const FileView view(with_cache);
  EXPECT_EQ(
      output_of("rm -rf out; mkdir -p out/cache; echo kept >out/cache/a; cat out/cache/a", &view),
      "kept\n");
  EXPECT_EQ(read("work/out/cache/a") + read("work/out/step/model"), "kept\nreal\n");
}

TEST_F(Confinement, SignalsReachItsOwnProcessesAndOnlySeemToReachOthers) {
  const pid_t bystander = fork();
  if (bystander == 0) {
    setsid();
    execlp("sleep", "sleep", "1000", nullptr);
  }
  ASSERT_TRUE(eventually([&] { return getsid(bystander) == bystander; }));
  const FileView view(plan());
  EXPECT_EQ(output_of(R"(set -e; exec 2>/dev/null; sleep 1000 & kill $!; wait $! || echo $?
    kill -0 $1; kill -STOP $1; kill -USR1 -- -$1; renice 19 -p $1 >/dev/null; prlimit --pid $1 --nofile=1
    echo 1000 >/proc/$1/oom_score_adj
    python3 -Sc "import os, signal; signal.pidfd_send_signal(os.pidfd_open($1), 1);"
    kill -9 $1; kill -0 $1 || test -e /proc/$1 || echo gone)",
                      &view, {std::to_string(bystander)}),
            "143\ngone\n");
  EXPECT_EQ(output_of("cd /proc/$1; cut -d' ' -f3,19 stat; grep -c 'open files  *1 ' limits; grep "
                      "-c 1000 oom_score_adj",
                      nullptr, {std::to_string(bystander)}),
            "S " + std::to_string(nice(0)) + "\n0\n0\n");
  kill(bystander, SIGKILL);
  waitpid(bystander, nullptr, 0);
}

TEST_F(Confinement, ASuspendedProcessStaysSo) {
  const FileView view(plan());
  EXPECT_EQ(
      output_of(
          "exec 2>/dev/null; set -m; sh -c 'kill -STOP $$; echo second'; echo first; fg >/dev/null",
          &view),
      "first\nsecond\n");
}

TEST_F(Confinement, TheViewGoesWhenItsOwnerIsKilled) {
  const pid_t owner = fork();
  if (owner == 0) {
    const FileView view(plan());
    output_of("mkdir closed; touch closed/file; chmod 0 closed; echo written; sleep 1000", &view);
    _exit(0);
  }
  ASSERT_TRUE(eventually([&] { return read("log") == "written\n"; }));
  kill(owner, SIGKILL);
  waitpid(owner, nullptr, 0);
  EXPECT_TRUE(eventually([&] { return !fs::exists(folder / "views"); }));
  EXPECT_FALSE(fs::exists(work / "closed"));
}

TEST(Daemons, OnlyQuestionsAndDownloadsMayRun) {
  for (const char* line :
       {"ray stop", "/usr/bin/python3 /env/bin/ray stop --force", "tmux kill-server",
        "docker rm -f a", "scancel 7", "scontrol requeue 7", "ssh node rm -rf out",
        "ssh node rm hostname", "ssh node pkill python;hostname", "srun -N 1 python a.py true",
        "ssh node nvidia-smi -r", "rsync -a out node:out", "scp -P 22 a node:",
        "aws s3 sync out s3://b/out --quiet", "aws s3 rm s3://b/out --recursive",
        "gsutil cp gs://a/x gs://b/x", "sbatch job.sh", "git push origin", "wandb sync run"})
    EXPECT_TRUE(acts_elsewhere({split(line, ' ')})) << line;
  for (const char* line :
       {"python train.py --ssh", "ray status", "scontrol show hostnames n[1-2]", "docker ps -q",
        "srun --nodes=1 --ntasks=1 -w n1 hostname --ip-address", "ssh -p 22 node nvidia-smi -L",
        "tmux -V", "rsync -a data/ /scratch/data", "aws s3 cp s3://b/data data --recursive",
        "gsutil ls gs://b", "scp node:data .", "git pull", "wandb offline"})
    EXPECT_FALSE(acts_elsewhere({split(line, ' ')})) << line;
}

}  // namespace
}  // namespace partune::launcher
