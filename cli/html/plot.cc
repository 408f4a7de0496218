#include "cli/html/plot.h"

#include <cmath>

#include "cli/html/markup.h"
#include "cli/support/text.h"

namespace kvf::cli::html {
namespace {

// So few that their labels fit a phone's screen.
constexpr double kMostSteps = 4;

double RoundStep(double largest) {
  const double least = largest / kMostSteps;
  const double power = std::pow(10, std::floor(std::log10(least)));
  for (const double factor : {1.0, 2.0, 2.5, 5.0}) {
    if (factor * power >= least) return factor * power;
  }
  return 10 * power;
}

std::string At(std::string_view attribute, double percent) {
  return Cat(" ", attribute, "=\"", Fixed(percent, 2), "%\"");
}

std::string LineAcross(double down) {
  return Cat("<line", At("x2", 100), At("y1", down), At("y2", down), "/>");
}

std::string Text(Point percent, int dx, int dy, std::string_view anchor,
                 std::string_view text) {
  return Cat("<text", At("x", percent.x), At("y", percent.y), " dx=\"", dx,
             "\" dy=\"", dy, "\" text-anchor=\"", anchor, "\">", Escaped(text),
             "</text>\n");
}

}  // namespace

Axis::Axis(double largest, Format format)
    : step_(largest > 0 ? RoundStep(largest) : 1),
      steps_(largest > 0 ? static_cast<int>(std::ceil(largest / step_)) : 1),
      format_(std::move(format)) {}

std::vector<double> Axis::Ticks() const {
  std::vector<double> ticks;
  for (int i = 0; i <= steps_; ++i) ticks.push_back(i * step_);
  return ticks;
}

void Plot::AddDot(Point point, std::string_view tooltip, bool bad) {
  const double across = x_.Percent(point.x);
  const double down = 100 - y_.Percent(point.y);
  // A cell is about a dot's radius each way, in a wide window.
  if (!covered_
           .emplace(static_cast<int>(across * 3), static_cast<int>(down * 0.75),
                    bad)
           .second)
    return;
  marks_ += Cat("<circle", At("cx", across), At("cy", down),
                bad ? R"( r="4" class="bad">)" : R"( r="2.5">)", "<title>",
                Escaped(tooltip), "</title></circle>\n");
}

void Plot::AddLine(const std::vector<Point>& points) {
  marks_ +=
      R"(<svg viewBox="0 0 100 100" preserveAspectRatio="none"><polyline points=")";
  for (const Point& point : points)
    marks_ += Cat(Fixed(x_.Percent(point.x), 2), ",",
                  Fixed(100 - y_.Percent(point.y), 2), " ");
  marks_ += "\"/></svg>\n";
}

void Plot::AddLevel(double y) {
  marks_ +=
      Cat("<g class=\"level\">", LineAcross(100 - y_.Percent(y)), "</g>\n");
}

std::string Plot::Markup(std::string_view description,
                         std::string_view x_title) const {
  std::string svg = Cat(R"(<figure><svg role="img" aria-label=")",
                        Escaped(description), "\">\n");
  for (const double tick : y_.Ticks()) {
    const double down = 100 - y_.Percent(tick);
    svg += LineAcross(down) + Text({0, down}, -8, 4, "end", y_.Label(tick));
  }
  for (const double tick : x_.Ticks())
    svg += Text({x_.Percent(tick), 100}, 0, 18, "middle", x_.Label(tick));
  return Cat(svg, Text({50, 100}, 0, 38, "middle", x_title), marks_,
             "</svg></figure>\n");
}

}  // namespace kvf::cli::html
