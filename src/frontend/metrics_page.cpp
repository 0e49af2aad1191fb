#include "frontend/metrics_page.h"

#include <fmt/format.h>
#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include <algorithm>
#include <charconv>
#include <cmath>

namespace tokenmill {
namespace {

// Dashboards match a bucket's bound as text, so spell it as Python's client does: 0.3 and 1.0.
std::string respell_bounds(std::string_view text) {
  constexpr std::string_view kLabel = ",le=\"";
  std::string result;
  for (size_t at = text.find(kLabel); at != text.npos; at = text.find(kLabel)) {
    result += text.substr(0, at + kLabel.size());
    text.remove_prefix(at + kLabel.size());
    double bound = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), bound);
    if (error != std::errc()) continue;  // +Inf
    result += std::trunc(bound) == bound ? fmt::format("{:.1f}", bound) : fmt::format("{}", bound);
    text.remove_prefix(end - text.begin());
  }
  return result.append(text);
}

}  // namespace

MetricsPage::MetricsPage() = default;

MetricsPage::~MetricsPage() = default;

void MetricsPage::add(std::vector<prometheus::MetricFamily> more, const MetricLabels& labels) {
  for (prometheus::MetricFamily& family : more) {
    auto same = std::ranges::find(families_, family.name, &prometheus::MetricFamily::name);
    if (same == families_.end())
      same = families_.insert(same, {family.name, family.help, family.type, {}});
    for (prometheus::ClientMetric& metric : family.metric) {
      for (const auto& [name, value] : labels) metric.label.push_back({name, value});
      same->metric.push_back(std::move(metric));
    }
  }
}

void MetricsPage::add_counter(const char* name, const char* help, const MetricLabels& labels,
                              double value) {
  add({{name, help, prometheus::MetricType::Counter, {{.counter = {value}}}}}, labels);
}

void MetricsPage::add_gauge(const char* name, const char* help, const MetricLabels& labels,
                            double value) {
  add({{name, help, prometheus::MetricType::Gauge, {{.gauge = {value}}}}}, labels);
}

std::string MetricsPage::text() const {
  return respell_bounds(prometheus::TextSerializer().Serialize(families_));
}

}  // namespace tokenmill
