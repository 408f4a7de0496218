#include "cli/command_line.h"

#include <charconv>
#include <filesystem>
#include <fstream>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "CLI/CLI.hpp"
#include "cli/bench/bench.h"
#include "cli/chaos/chaos.h"
#include "cli/doctor/doctor.h"
#include "cli/figures/figures.h"
#include "cli/plan/plan.h"
#include "cli/plan/speed.h"
#include "cli/replay/replay.h"
#include "cli/support/error.h"
#include "cli/support/size.h"
#include "cli/support/text.h"
#include "cli/workload/layout.h"

namespace kvf::cli {
namespace {

using Command = std::function<Report()>;

// Adds a flag whose value `take` checks and stores, or refuses by throwing.
CLI::Option* AddFlag(CLI::App& app, const std::string& name,
                     const std::string& kind, const std::string& help,
                     const std::function<void(const std::string&)>& take) {
  const auto take_each = [name, take](const CLI::results_t& values) {
    try {
      for (const std::string& value : values) take(value);
    } catch (const UsageError& error) {
      throw UsageError(Cat(name, ": ", error.what()));
    }
    return true;
  };
  return app.add_option(name, take_each, help)->type_name(kind);
}

CLI::Option* AddText(CLI::App& app, const std::string& name,
                     const std::string& kind, std::string& target,
                     const std::string& help) {
  return AddFlag(app, name, kind, help,
                 [&target](const std::string& text) { target = text; })
      ->default_str(target);
}

// CLI11's own conversion would read "010" as octal, and wrap "-1" around.
template <typename Number>
Number ParseNumber(std::string_view text, Number least, Number most) {
  Number number{};
  const auto [rest, error] = std::from_chars(text.begin(), text.end(), number);
  if (error == std::errc() && rest == text.end() && number >= least &&
      number <= most) {
    return number;
  }
  const auto spelt = [](Number bound) {
    return std::is_integral_v<Number> ? Grouped(bound) : Rounded(bound);
  };
  throw UsageError(Cat(Quoted(text), " is not a ",
                       std::is_integral_v<Number> ? "whole " : "",
                       "number from ", spelt(least), " to ", spelt(most)));
}

template <typename Number, typename Target>
CLI::Option* AddNumber(CLI::App& app, const std::string& name, Target& target,
                       Number least, Number most, const std::string& help) {
  CLI::Option* flag =
      AddFlag(app, name, "N", help, [=, &target](const std::string& text) {
        target = ParseNumber(text, least, most);
      });
  if constexpr (std::is_integral_v<Target>) flag->default_str(Grouped(target));
  if constexpr (std::is_floating_point_v<Target>)
    flag->default_str(Rounded(target));
  return flag;
}

template <typename Target>
CLI::Option* AddCount(CLI::App& app, const std::string& name, Target& target,
                      uint32_t most, const std::string& help) {
  return AddNumber<uint32_t>(app, name, target, 1, most, help);
}

template <typename Target>
void AddSeed(CLI::App& app, Target& seed) {
  AddNumber<uint64_t>(app, "--seed", seed, 0, UINT64_MAX,
                      "Seed of the random choices and the byte patterns");
}

void AddSize(CLI::App& app, const std::string& name, uint64_t& target,
             const std::string& help) {
  AddFlag(app, name, "SIZE", help, [&target](const std::string& text) {
    target = ParseSize(text);
    if (target == 0) throw UsageError("it cannot be 0");
  })->default_str(target == 0 ? "" : FormatSize(target));
}

template <typename Value, typename Target>
CLI::Option* AddChoice(CLI::App& app, const std::string& name, Target& target,
                       const std::map<std::string, Value>& choices,
                       const std::string& help) {
  std::vector<std::string> names;
  for (const auto& choice : choices) names.push_back(choice.first);
  return AddFlag(
      app, name, Join(names, "|"), help, [=, &target](const std::string& text) {
        if (!choices.contains(text)) {
          throw UsageError(
              Cat(Quoted(text), " is not one of ", Join(names, ", ")));
        }
        target = choices.at(text);
      });
}

// The library adds to a trace, and refuses any other file. A run starts afresh,
// but must not empty a file that was named by mistake, such as its own input.
void EmptyOldTimeline(const std::string& path) {
  constexpr std::string_view kHead =
      R"({"displayTimeUnit":"ms","traceEvents":[)";
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return;
  std::string head(kHead.size(), '\0');
  std::ifstream(path).read(head.data(), std::ssize(head));
  if (head == kHead) std::filesystem::resize_file(path, 0, ignored);
}

// main looks for it itself, so that a parse error can be JSON too.
void AddJson(CLI::App& app) {
  app.add_flag("--json", "Print one JSON object, and nothing else")
      ->disable_flag_override();
}

void AddCommon(CLI::App& app, kvferry::Options& options, kvf_memory& memory) {
  AddFlag(app, "--backend", "NAME",
          Cat(Join(kvferry::BackendNames(), ", "),
              ", a list of them, or auto (the default)"),
          [&options](const std::string& name) {
            options.emplace_back("backend", name);
          });
  AddFlag(app, "-o,--option", "NAME=VALUE",
          "A library option, such as chunk_size=4MiB; may be repeated",
          [&options](std::string_view text) {
            const size_t equals = text.find('=');
            if (equals == std::string_view::npos) {
              throw UsageError(Cat(Quoted(text), " is not NAME=VALUE"));
            }
            options.emplace_back(Trim(text.substr(0, equals)),
                                 text.substr(equals + 1));
          })
      ->take_all();
  AddFlag(app, "--cuda-device", "N",
          "Keep the data on this GPU, not on the host",
          [&options, &memory](const std::string& text) {
            memory = {KVF_MEMORY_CUDA, ParseNumber<int32_t>(text, 0, 1023)};
            options.emplace_back("cuda_device", text);
          });
  AddFlag(app, "--trace", "FILE", "Write the chunks' timeline, for Perfetto",
          [&options](const std::string& path) {
            options.emplace_back("trace", path);
          });
  AddJson(app);
}

void AddPlacement(CLI::App& app, Placement& placement) {
  CLI::Option* role = AddChoice<Side>(
      app, "--role", placement.side,
      {{"prefill", Side::kPrefill}, {"decode", Side::kDecode}},
      "Run only the side that sends, or the side that receives");
  for (CLI::Option* flag :
       {AddText(app, "--listen", "HOST:PORT", placement.listen,
                "Wait here for the other side"),
        AddText(app, "--connect", "HOST:PORT", placement.connect,
                "Where the other side waits")}) {
    flag->needs(role)->group("Two hosts");
  }
  role->group("Two hosts");
}

void AddParallelSizes(CLI::App& app, const std::string& prefix,
                      Sharding& side) {
  AddCount(app, prefix + "tp", side.tp, 256, "Tensor-parallel size");
  AddCount(app, prefix + "pp", side.pp, 256, "Pipeline stages");
}

void AddShapes(CLI::App& app, ReplayJob& job) {
  constexpr uint32_t kLargestBlock = 1 << 16;
  // These come first, so that one side's own flag outranks them.
  AddFlag(app, "--layout", "NAME",
          Cat("Of both sides: ", Join(LayoutNames(), ", ")),
          [&job](const std::string& name) {
            job.prefill.layout = job.decode.layout = name;
          });
  AddFlag(app, "--block-size", "N", "Tokens in a block, on both sides",
          [&job](const std::string& text) {
            job.prefill.block_tokens = job.decode.block_tokens =
                ParseNumber<uint32_t>(text, 1, kLargestBlock);
          });
  for (const auto& [name, side] :
       {std::pair("prefill", &job.prefill), {"decode", &job.decode}}) {
    const std::string prefix = Cat("--", name, "-");
    AddParallelSizes(app, prefix, *side);
    AddText(app, prefix + "layout", "NAME", side->layout, "Of this side only");
    AddCount(app, prefix + "block-size", side->block_tokens, kLargestBlock,
             "Of this side only");
  }
}

void AddModel(CLI::App& app, ReplayFlags& flags) {
  AddText(app, "--model", "MODEL", flags.model,
          Cat("A Hugging Face config.json, or ", Join(PresetNames(), ", ")))
      ->required(flags.model.empty());
  AddText(app, "--dtype", "TYPE", flags.dtype,
          "The cache's element type, if not the model's: fp8, for example");
}

// It follows --concurrency, which it replaces.
void AddRate(CLI::App& app, ScheduleFlags& schedule) {
  AddNumber(app, "--rate", schedule.rate, 1e-3, 1e7,
            "Requests a second, which arrive at random times")
      ->excludes("--concurrency");
}

void AddTraceTimes(CLI::App& app, ScheduleFlags& schedule) {
  AddNumber(app, "--speedup", schedule.speedup, 1e-3, 1e7,
            "Follow the trace's times, so many times as fast")
      ->excludes("--concurrency", "--rate")
      ->needs("REQUESTS");
  AddChoice<double>(app, "--time-unit", schedule.time_unit,
                    {{"s", 1}, {"ms", 1e-3}, {"us", 1e-6}, {"ns", 1e-9}},
                    "Of the trace's times, if they are bare numbers");
}

std::shared_ptr<ReplayFlags> AddReplayFlags(CLI::App& app,
                                            const std::string& default_model,
                                            const std::string& default_cache) {
  auto flags = std::make_shared<ReplayFlags>();
  flags->model = default_model;
  AddModel(app, *flags);
  AddCount(app, "--requests", flags->requests, 10'000'000,
           "How many requests to move");
  AddCommon(app, flags->job.options, flags->job.memory);
  AddSize(app, "--cache-size", flags->job.cache_size,
          Cat("Of each side; by default ", default_cache));
  AddCount(app, "--concurrency", flags->job.concurrency, 4096,
           "Requests under way at once");
  AddRate(app, flags->schedule);
  app.add_flag("--compressible", flags->job.compressible,
               "Fill the caches with values like a model's, not with noise");
  AddText(app, "--html", "FILE", flags->html, "Write a report with plots");
  AddSeed(app, flags->job.seed);
  AddShapes(app, flags->job);
  AddPlacement(app, flags->placement);
  return flags;
}

void AddTraceOptions(CLI::App& app, TraceOptions& options) {
  AddText(app, "--length-column", "NAME", options.length_column,
          "The column or key with the prompt's length, if it is not found");
  CLI::Option* prefix_cache =
      app.add_flag("--prefix-cache", options.prefix_cache,
                   "Leave out prefixes that hash_ids show to have come before");
  AddNumber<uint64_t>(
      app, "--hash-block-size", options.hash_block_tokens, 1, UINT32_MAX,
      "Tokens that a hash stands for; by default the trace tells")
      ->default_str("")
      ->needs(prefix_cache);
}

Command DefineDemo(CLI::App& app) {
  const auto flags = AddReplayFlags(app, "llama-3.1-8b", "what is needed");
  AddCount(app, "--tokens", flags->tokens, UINT32_MAX, "Of each request");
  return [flags] { return Demo(*flags); };
}

Command DefineReplay(CLI::App& app) {
  const auto flags = AddReplayFlags(app, "", "2 GiB");
  AddText(
      app, "REQUESTS", "FILE", flags->trace,
      "A trace in JSON lines or CSV, or the gzip of one; - is standard input")
      ->required();
  AddTraceOptions(app, flags->reading);
  AddTraceTimes(app, flags->schedule);
  app.get_option("--time-unit")->needs("--speedup");
  return [flags] { return Replay(*flags); };
}

void AddNetwork(CLI::App& app, Network& network) {
  AddFlag(app, "--link", "SPEED", "Of one link, such as 100Gbit/s or 12.5GB/s",
          [&network](const std::string& text) {
            network.link_speed = ParseSpeed(text);
          })
      ->required();
  AddCount(app, "--ranks-per-link", network.ranks_per_link, 256,
           "Ranks that share a link; by default all those of a side")
      ->default_str("");
  AddNumber(app, "--link-efficiency", network.efficiency, 0.01, 1.0,
            "The share of a link's speed that is left after packet headers");
  AddNumber(app, "--unevenness", network.unevenness, 0.0, 3.0,
            "How unequally pairs of ranks share a link; 0 is equally");
  AddFlag(app, "--round-trip-ms", "N", "The network's round-trip time",
          [&network](const std::string& text) {
            network.round_trip_seconds = ParseNumber(text, 0.0, 1e4) / 1e3;
          })
      ->default_str(Rounded(network.round_trip_seconds * 1e3));
  AddFlag(app, "--rank-speed", "SPEED",
          "The most that one rank can copy; by default no limit",
          [&network](const std::string& text) {
            network.rank_speed = ParseSpeed(text);
          });
}

void AddRankSettings(CLI::App& app, RankSettings& ranks) {
  app.add_flag(
      "--gpu", ranks.gpu,
      "The ranks set cuda_device, which has larger chunks and windows");
  AddFlag(app, "--chunk-size", "SIZE",
          "The option chunk_size, if not its default",
          [&ranks](const std::string& text) {
            ranks.chunk_size = ParseSize(text);
            if (ranks.chunk_size < 256 || ranks.chunk_size > kGiB)
              throw UsageError(
                  Cat(Quoted(text), " is not from 256 bytes to 1 GiB"));
          });
  AddNumber<uint32_t>(
      app, "--rdma-ports", ranks.rdma_ports, 0, 16,
      "RDMA ports that each rank opens, for which it locks more memory");
  AddCount(app, "--peer-groups", ranks.peer_groups, 4096,
           "Servers of the other side that a rank works with at once");
}

Command DefinePlan(CLI::App& app) {
  auto flags = std::make_shared<PlanFlags>();
  ReplayFlags& load = flags->load;
  AddModel(app, load);
  AddText(app, "REQUESTS", "FILE", load.trace, "A trace, as for replay");
  AddCount(app, "--tokens", load.tokens, UINT32_MAX,
           "Of each request, without a trace")
      ->excludes("REQUESTS");
  AddCount(app, "--requests", load.requests, 10'000'000,
           "How many requests to simulate");
  AddCount(app, "--concurrency", flags->concurrency, 4096,
           "Requests that are always under way, as in replay");
  AddRate(app, load.schedule);
  AddTraceTimes(app, load.schedule);
  AddTraceOptions(app, load.reading);
  for (const char* name : {"--prefix-cache", "--length-column", "--time-unit"})
    app.get_option(name)->needs("REQUESTS");
  AddParallelSizes(app, "--prefill-", load.job.prefill);
  AddParallelSizes(app, "--decode-", load.job.decode);
  AddNetwork(app, flags->network);
  AddNumber(app, "--compression-ratio", flags->compression_ratio, 1.0, 100.0,
            "By default the usual one for the element type");
  AddRankSettings(app, flags->ranks);
  AddNumber<uint64_t>(app, "--seed", load.job.seed, 0, UINT64_MAX,
                      "Seed of the random times of arrival");
  AddJson(app);
  return [flags] { return Plan(*flags); };
}

Command DefineBench(CLI::App& app) {
  auto flags = std::make_shared<BenchFlags>();
  BenchJob& job = flags->job;
  AddSize(app, "--span", job.span, "Of each span");
  AddSize(app, "--bytes", job.bytes, "Of each write");
  AddCommon(app, job.options, job.memory);
  AddSize(app, "--pool-size", job.pool_size,
          "Where the spans lie; by default four writes, up to 1 GiB");
  AddCount(app, "--rounds", job.rounds, 1'000'000,
           "Timed writes, after one that is not");
  app.add_flag("--read", job.reads, "Time reads in place of writes");
  AddSeed(app, job.seed);
  AddPlacement(app, flags->placement);
  return [flags] { return Bench(*flags); };
}

Command DefineChaos(CLI::App& app) {
  auto flags = std::make_shared<ChaosFlags>();
  AddNumber(app, "--seconds", flags->seconds, 0.0, 1e6, "Of load and faults");
  AddSeed(app, flags->seed);
  AddCommon(app, flags->worker.options, flags->worker.memory);
  AddNumber<uint32_t>(app, "--workers", flags->workers, 2, 64,
                      "Processes, which all send and receive");
  AddFlag(app, "--faults", "LIST",
          "Of freeze, kill, reset and cut; by default all that can be done",
          [flags](const std::string& list) {
            const std::map<std::string_view, Fault> known = {
                {"freeze", Fault::kFreeze},
                {"kill", Fault::kKill},
                {"reset", Fault::kReset},
                {"cut", Fault::kCut}};
            for (const std::string_view name : Split(list, ',')) {
              if (!known.contains(Trim(name)))
                throw UsageError(
                    Cat(Quoted(name), " is not freeze, kill, reset or cut"));
              flags->faults.push_back(known.at(Trim(name)));
            }
          });
  CLI::Option* links = AddNumber<uint32_t>(
      app, "--links", flags->links, 0, 8,
      "Put each worker in a network namespace, with so many rails; needs root");
  AddFlag(app, "--host", "ADDRESS[=DEVICES]",
          "Where workers listen, in turn, instead of loopback; may be repeated",
          [flags](const std::string& host) { flags->hosts.push_back(host); })
      ->take_all()
      ->excludes(links);
  AddFlag(
      app, "--cut", "INTERFACE",
      "Take this interface down now and then; may be repeated",
      [flags](const std::string& link) { flags->links_to_cut.push_back(link); })
      ->take_all()
      ->excludes(links);
  AddNumber(app, "--patience", flags->patience, 1.0, 3600.0,
            "Seconds of lateness that make a hang or a leak");
  app.add_flag("--verbose", flags->worker.verbose,
               "Log each fault and each failed session");
  AddChoice<Sabotage>(app, "--sabotage", flags->worker.sabotage,
                      {{"corruption", Sabotage::kCorruption},
                       {"late-write", Sabotage::kLateWrite},
                       {"hang", Sabotage::kHang},
                       {"leak", Sabotage::kLeak}},
                      "Have a worker do this, to see it detected");
  return [flags] { return Chaos(*flags); };
}

Command DefineDoctor(CLI::App& app) {
  auto flags = std::make_shared<DoctorFlags>();
  AddFlag(app, "--peer", "HOST:PORT",
          "Check the way to this running rank instead",
          [flags](const std::string& address) { flags->peer = address; });
  app.add_flag(
      "--spare-gpu", flags->spare_gpu,
      "Do not time copies on the GPU, which slows a model that runs there");
  AddCommon(app, flags->options, flags->memory);
  return [flags] { return Doctor(*flags); };
}

struct Definition {
  const char* name;
  const char* help;
  Command (*define)(CLI::App&);
};

constexpr Definition kCommands[] = {
    {"demo", "Move a KV cache between processes, and check every byte",
     DefineDemo},
    {"replay", "Move the KV cache of each request in a trace", DefineReplay},
    {"plan", "Work out the bandwidth, memory and time that a load needs",
     DefinePlan},
    {"bench", "Time writes of shuffled spans", DefineBench},
    {"chaos", "Break processes and links under load, and check the promises",
     DefineChaos},
    {"doctor", "Check this host or a peer, and say how to mend each fault",
     DefineDoctor},
};

}  // namespace

Command ParseCommandLine(int argc, char** argv) {
  CLI::App app("Moves an LLM's KV cache between processes.", "kvferry");
  app.set_version_flag("--version", Cat("kvferry ", kvf_version()));
  app.require_subcommand(0, 1);
  std::map<std::string, Command> commands;
  std::vector<std::string> names;
  for (const auto& [name, help, define] : kCommands) {
    commands[name] = define(*app.add_subcommand(name, help));
    names.emplace_back(name);
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return {};
  } catch (const CLI::ParseError& error) {
    throw UsageError(Cat(error.what(), "; see --help"));
  }
  if (app.get_subcommands().empty()) {
    throw UsageError(
        Cat("give a command (", Join(names, ", "), "), or --help"));
  }
  const CLI::App& chosen = *app.get_subcommands().front();
  // On one host, the side that connects adds to the other's timeline.
  const CLI::Option* connect = chosen.get_option_no_throw("--connect");
  const CLI::Option* trace = chosen.get_option_no_throw("--trace");
  if (trace != nullptr && (connect == nullptr || connect->empty())) {
    for (const std::string& path : trace->results()) EmptyOldTimeline(path);
  }
  return commands.at(chosen.get_name());
}

}  // namespace kvf::cli
