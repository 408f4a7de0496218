#ifndef KVFERRY_CLI_FIGURES_FIGURES_H_
#define KVFERRY_CLI_FIGURES_FIGURES_H_

#include <string>
#include <string_view>

namespace kvf::cli {

// To about three digits, with no trailing zeros: "0.025", "12.5", "1,250".
std::string Rounded(double number);
// By powers of 1,000: "12.5 Gbit/s".
std::string WithMultiple(double amount, std::string_view unit);
// "850 µs", "12.5 ms", "3.2 s"
std::string FormatSeconds(double seconds);

}  // namespace kvf::cli

#endif  // KVFERRY_CLI_FIGURES_FIGURES_H_
