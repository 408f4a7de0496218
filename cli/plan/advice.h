#ifndef KVFERRY_CLI_PLAN_ADVICE_H_
#define KVFERRY_CLI_PLAN_ADVICE_H_

#include "cli/plan/forecast.h"
#include "cli/plan/network.h"
#include "cli/support/report.h"

namespace kvf::cli {

// Adds a forecast to the report, as a table and as fields. A load that cannot
// be carried even with compression becomes one of the report's problems.
void AddAdvice(const Forecast& forecast, const Network& network,
               Report& report);

}  // namespace kvf::cli

#endif  // KVFERRY_CLI_PLAN_ADVICE_H_
