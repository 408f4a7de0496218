#ifndef KVFERRY_CLI_HTML_REPLAY_PAGE_H_
#define KVFERRY_CLI_HTML_REPLAY_PAGE_H_

#include <string>
#include <string_view>
#include <vector>

#include "cli/replay/request_result.h"

namespace kvf::cli::html {

// The report of a replay. `facts` are rows of a name and a value, and
// `seconds` is the whole time of transfer.
std::string ReplayPage(std::string_view title,
                       const std::vector<std::vector<std::string>>& facts,
                       const std::vector<RequestResult>& requests,
                       double seconds);

// The bytes a second that arrived intact, in each of `intervals` equal parts of
// `seconds`. A request's bytes are spread evenly over the time that it took.
std::vector<double> Goodput(const std::vector<RequestResult>& requests,
                            double seconds, size_t intervals);

}  // namespace kvf::cli::html

#endif  // KVFERRY_CLI_HTML_REPLAY_PAGE_H_
