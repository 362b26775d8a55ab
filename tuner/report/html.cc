#include <kainjow/mustache.hpp>

#include "tuner/report/breakdown.h"
#include "tuner/report/html_data.h"
#include "tuner/report/json_report.h"
#include "tuner/report/not_run.h"
#include "tuner/report/sections.h"
#include "tuner/text/builtin.h"
#include "tuner/text/display.h"

namespace partune::tuner {
namespace {

namespace mustache = kainjow::mustache;

// Empty text and null count as false, so that a template can ask whether there is any.
mustache::data to_mustache(const Json& json) {
  if (json.is_object()) {
    mustache::data object;
    for (const auto& [key, member] : json.items()) object.set(key, to_mustache(member));
    return object;
  }
  if (json.is_array()) {
    mustache::data list(mustache::data::type::list);
    for (const Json& item : json) list.push_back(to_mustache(item));
    return list;
  }
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_null() || json == "") return false;
  return printable(json.is_string() ? json.get<std::string>() : json.dump());
}

Json section_json(const Section& full) {
  const Section section = without_empty_columns(full);
  Json json{{"heading", section.title},
            {"remark", section.remark},
            {"has_facts", !section.facts.empty()},
            {"has_rows", !section.rows.empty()}};
  for (const Fact& fact : section.facts) {
    json["facts"].push_back(
        {{"label", fact.label}, {"text", fact.text}, {"is_code", fact.is_code}});
  }
  for (const Column& column : section.columns) {
    json["columns"].push_back({{"text", column.title}, {"is_number", column.is_number}});
  }
  for (const std::vector<std::string>& row : section.rows) {
    Json cells;
    for (std::size_t at = 0; at < row.size(); ++at) {
      cells.push_back({{"text", row[at]},
                       {"label", section.columns[at].title},
                       {"is_number", section.columns[at].is_number}});
    }
    json["rows"].push_back({{"cells", std::move(cells)}});
  }
  return json;
}

// Inside a script element, only "<" can end the text.
std::string script_safe(const Json& json) {
  std::string safe;
  for (const char letter : compact_json(json)) {
    letter == '<' ? safe += "\\u003c" : safe += letter;
  }
  return safe;
}

Json sections_json(const std::vector<Section>& sections) {
  Json all = Json::array();
  for (const Section& section : sections) {
    if (!section.is_empty()) all.push_back(section_json(section));
  }
  return all;
}

mustache::data page_of(const Outline& outline, Json page) {
  page["title"] = outline.title;
  page["version"] = version();
  page["sections"] = sections_json(outline.sections);
  mustache::data data = to_mustache(page);
  data.set("style", std::string(builtin_file("report/style.css")));
  data.set("section",
           mustache::partial([] { return std::string(builtin_file("report/section.html")); }));
  return data;
}

std::string render(const mustache::data& data) {
  return mustache::mustache(std::string(builtin_file("report/page.html"))).render(data);
}

}  // namespace

std::string to_html(const Outline& outline) { return render(page_of(outline, Json::object())); }

std::string render_html(const Report& report) {
  mustache::data data = page_of(
      {report.title(), {not_run_section(report), setup_section(report)}},
      {{"sweep", page_summary(report)},
       {"explanations", sections_json({target_section(report), breakdown_section(report)})}});
  data.set("data", script_safe(page_data(report)));
  std::string script;
  for (const char* name : {"chart.min.js", "common.js", "detail.js", "charts.js", "layouts.js",
                           "trials.js", "not_run.js"}) {
    script.append(builtin_file(std::string("report/") + name)).append(";\n");
  }
  data.set("script", script);
  return render(data);
}

}  // namespace partune::tuner
