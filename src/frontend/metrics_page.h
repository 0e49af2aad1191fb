#pragma once

#include <map>
#include <string>
#include <vector>

namespace prometheus {
struct MetricFamily;
}  // namespace prometheus

namespace tokenmill {

using MetricLabels = std::map<std::string, std::string>;

// The answer to one scrape, in which the metrics of one name stand together, whatever their model.
class MetricsPage {
 public:
  MetricsPage();
  ~MetricsPage();

  // Each metric gets `labels` beside its own.
  void add(std::vector<prometheus::MetricFamily> more, const MetricLabels& labels);
  void add_counter(const char* name, const char* help, const MetricLabels& labels, double value);
  void add_gauge(const char* name, const char* help, const MetricLabels& labels, double value);

  std::string text() const;

 private:
  std::vector<prometheus::MetricFamily> families_;
};

}  // namespace tokenmill
