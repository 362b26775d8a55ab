#include "tuner/report/selection.h"

#include "tests/tuner/report/recorded_sweep.h"
#include "tuner/text/csv.h"
#include "tuner/text/errors.h"

namespace partune::tuner {
namespace {

using testing::HasSubstr;
using testing::Not;
using testing::ThrowsMessage;

class ReportSelection : public RecordedSweep {
 protected:
  Report selected(const Selection& selection) const {
    Report made = report();
    select(selection, made);
    return made;
  }
};

TEST_F(ReportSelection, NarrowsAndOrdersTheTrialsAndKeepsTheWinner) {
  using Ids = std::vector<std::int64_t>;
  for (const auto& [selection, ids] : std::vector<std::pair<Selection, Ids>>{
           {{}, {5, 3, 4, 1, 2, 6}},
           {{.top = 2}, {5, 3}},
           {{{"mp_degree=2"}}, {3, 1, 2}},
           {{{"mbs=1,4", "outcome!=oom"}}, {3, 4, 1}},
           {{{"score>=1000"}, "id"}, {3, 4, 5}},
           {{{"score<1000"}}, {1}},
           {{{"use_recompute=false"}, "score:asc"}, {1, 3, 4, 5, 2, 6}},
           {{.sort = "id:desc", .top = 1}, {6}},
           {{{"pp_degree=2"}}, {}}}) {
    const Report made = selected(selection);
    SCOPED_TRACE(made.selection);
    constexpr std::string_view kId[] = {"id"};
    const CsvTable table(render_csv(made), "the report", kId);
    Ids in_csv(table.row_count());
    for (std::size_t row = 0; row < in_csv.size(); ++row)
      in_csv[row] = table.integer(row, 0).value();
    EXPECT_EQ(in_csv, ids);

    const Json found = Json::parse(render_json(made));
    Ids in_json;
    for (const Json& each : found["trials"]) in_json.push_back(each["id"]);
    EXPECT_THAT(in_json, testing::UnorderedElementsAreArray(ids));
    EXPECT_EQ(found["best"]["id"], 5);
  }
}

TEST_F(ReportSelection, AMistakeIsNamed) {
  for (const auto& mistake :
       std::vector<std::pair<Selection, const char*>>{{{{"mp_degre=2"}}, "did you mean mp_degree"},
                                                      {{{"mp_degree"}}, "FIELD="},
                                                      {{{"score>fast"}}, "FIELD<=NUMBER"},
                                                      {{{"outcome=good"}}, "not an outcome"},
                                                      {{.sort = "id:up"}, "FIELD:desc"},
                                                      {{.top = 0}, "1 or more"}}) {
    EXPECT_THAT([&] { selected(mistake.first); },
                ThrowsMessage<InputError>(HasSubstr(mistake.second)));
  }
}

TEST_F(ReportSelection, SortingHidesNothingAndAFilterSaysWhatItHides) {
  const std::string sorted = render_text(selected({.sort = "id"}));
  EXPECT_THAT(sorted, Not(HasSubstr("Listing")));
  for (const storage::Trial& each : trials) EXPECT_THAT(sorted, HasSubstr(each.log_dir));
  EXPECT_THAT(render_text(selected({{"mp=2"}})), HasSubstr("Listing 3 of 6 trials (where mp=2)"));
  EXPECT_THAT(render_text(selected({{"mp=7"}})), HasSubstr("None of the 6 trials is listed"));
}

TEST_F(ReportSelection, FindsACandidateThatWasNotRunByItsValuesOrItsRule) {
  EXPECT_EQ(selected({{"mbs=8"}}).pruned.size(), 1);
  EXPECT_EQ(selected({{"mbs=4"}}).pruned.size(), 0);
  EXPECT_EQ(selected({{"outcome=oom"}}).pruned.size(), 0);
  Report made = selected({{"rule=H3"}});
  made.lists_not_run = true;
  EXPECT_TRUE(made.listed.empty());
  EXPECT_THAT(render(made, "csv"),
              testing::EndsWith(",H3,a smaller micro batch ran out of memory\n"));
}

}  // namespace
}  // namespace partune::tuner
