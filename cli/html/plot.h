#ifndef KVFERRY_CLI_HTML_PLOT_H_
#define KVFERRY_CLI_HTML_PLOT_H_

#include <functional>
#include <set>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

namespace kvf::cli::html {

// An axis from 0 to a round number at or above `largest`.
class Axis {
 public:
  using Format = std::function<std::string(double)>;

  Axis(double largest, Format format);

  // How far along the axis the value is, from 0 to 100.
  double Percent(double value) const { return 100 * value / (step_ * steps_); }
  std::vector<double> Ticks() const;
  std::string Label(double value) const { return format_(value); }

 private:
  double step_;
  int steps_;
  Format format_;
};

struct Point {
  double x = 0;
  double y = 0;
};

// An SVG plot. Positions are percentages, so that it takes any width while its
// text keeps its size. All strings are plain text.
class Plot {
 public:
  Plot(Axis x, Axis y) : x_(std::move(x)), y_(std::move(y)) {}

  // A dot that an earlier one of its kind would cover is left out, which bounds
  // the size of the page.
  void AddDot(Point point, std::string_view tooltip, bool bad);
  void AddLine(const std::vector<Point>& points);
  // A dashed line across the plot.
  void AddLevel(double y);

  std::string Markup(std::string_view description,
                     std::string_view x_title) const;

 private:
  Axis x_;
  Axis y_;
  std::string marks_;
  std::set<std::tuple<int, int, bool>> covered_;
};

}  // namespace kvf::cli::html

#endif  // KVFERRY_CLI_HTML_PLOT_H_
