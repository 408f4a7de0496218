#include <algorithm>
#include <optional>

#include "cli/support/error.h"
#include "cli/support/size.h"
#include "cli/support/text.h"
#include "cli/workload/config/shapes.h"
#include "cli/workload/config/unknown_family.h"
#include "cli/workload/files/text_file.h"
#include "cli/workload/model.h"
#include "rapidjson/error/en.h"

namespace kvf::cli {
namespace {

// These keep the bytes of any request inside 64 bits.
constexpr uint64_t kMostBytesPerToken = kGiB;
constexpr uint64_t kMostBytesOfState = 64 * kGiB;
// The library's own limit.
constexpr size_t kMostGroups = 256;

// It may state its windows, but no rule places them.
constexpr Family kUnknownFamily = {.schedule = Schedule::kListed};

void Parse(std::string_view text, rapidjson::Document& document) {
  const auto refuse = [&](size_t offset, std::string_view why) {
    throw UsageError(Cat("it is not JSON: line ",
                         std::ranges::count(text.substr(0, offset), '\n') + 1,
                         ": ", why));
  };
  const size_t end = ParseJson(text, document);
  if (document.HasParseError()) {
    refuse(end, rapidjson::GetParseError_En(document.GetParseError()));
  }
  if (!document.IsObject()) throw UsageError("it is not a JSON object");
  rapidjson::Document rest;
  ParseJson(text.substr(end), rest);
  if (rest.GetParseError() != rapidjson::kParseErrorDocumentEmpty) {
    refuse(end, "more follows the object");
  }
}

// The language model's part of a config, and what it inherits.
struct TextModel {
  Config config;
  Config enclosing;
  std::string type;
};

TextModel FindTextModel(const Config& whole) {
  TextModel text{whole, Config(),
                 std::string(whole.Text({"model_type"}).value_or(""))};
  const Config::Names nested = {"text_config", "llm_config", "language_config",
                                "thinker_config"};
  // An omni model has its text_config inside its thinker_config.
  for (int depth = 0; depth < 2 && text.config.Has(nested); ++depth) {
    text.enclosing = text.config.Over(text.enclosing);
    text.config = text.config.Object(nested);
    if (const auto type = text.config.Text({"model_type"})) {
      text.type = *type;
    } else if (FindFamily(text.type + "_text") != nullptr) {
      text.type += "_text";
    }
  }
  return text;
}

// A quantised checkpoint may bring the type of its cache.
std::optional<ElementType> QuantisedType(const Config& config) {
  const Config outer = config.Object({"quantization_config"});
  const Config quantisation = outer.Object({"quantization"}).Over(outer);
  const Config scheme = quantisation.Object({"kv_cache_scheme"});
  std::string type;
  if (scheme.Has({"num_bits"})) {
    type = Cat(scheme.Text({"type"}) == "int" ? "int" : "fp",
               scheme.Count({"num_bits"}));
  } else {
    type = quantisation.Text({"kv_cache_quant_algo", "kv_cache_scheme"})
               .value_or("");
  }
  if (type.empty() || FoldName(type) == "none") return std::nullopt;
  if (FoldName(type) == "fp8" || FoldName(type) == "int8") {
    return ElementType::Named(type);
  }
  throw UsageError(Cat("its cache is quantised to ", Quoted(type),
                       ", whose size is not known; give --dtype"));
}

void Add(Model& model, uint32_t layer, const Part& part) {
  size_t namesakes = 0;
  for (CacheGroup& group : model.groups) {
    if (!group.name.starts_with(part.name)) continue;
    if (group.shape == part.shape) return group.layers.push_back(layer);
    ++namesakes;
  }
  if (model.groups.size() == kMostGroups) {
    throw UsageError(
        Cat("its layers have more than the limit of ", kMostGroups, " shapes"));
  }
  model.groups.push_back(
      {Cat(part.name, namesakes == 0 ? "" : Cat(" ", namesakes + 1)),
       part.shape,
       {layer}});
}

void RequireSensibleSize(const Model& model) {
  if (model.groups.empty()) throw UsageError("none of its layers has a cache");
  // Doubles, because absurd configs must not overflow.
  double per_token = 0;
  double state = 0;
  for (const auto& [name, shape, layers] : model.groups) {
    (shape.retention == Retention::kState ? state : per_token) +=
        static_cast<double>(shape.head_bytes()) * shape.heads * shape.planes *
        static_cast<double>(layers.size());
  }
  const auto require = [](double bytes, uint64_t limit, std::string_view what) {
    if (bytes <= static_cast<double>(limit)) return;
    throw UsageError(Cat("it describes ", FormatLargeSize(bytes), what,
                         ", and the limit is ", FormatSize(limit)));
  };
  require(per_token, kMostBytesPerToken, " of cache for each token");
  require(state, kMostBytesOfState, " of state for each request");
}

Model Size(const TextModel& text, std::string_view dtype) {
  Model model;
  const Family* known = FindFamily(text.type);
  const Family& family = known != nullptr ? *known : kUnknownFamily;
  if (text.enclosing.Flag("is_encoder_decoder") == true ||
      text.config.Flag("is_encoder_decoder") == true) {
    throw UsageError("it has an encoder, whose output decode needs too");
  }
  if (known == nullptr || text.type.empty()) {
    RequireOrdinaryAttention(text.config);
  }
  if (known == nullptr) {
    model.notes.push_back(
        Cat("the architecture ", Quoted(text.type),
            " is not known; it is sized as the ordinary attention that its "
            "config describes"));
  }
  rapidjson::Document defaults;
  Parse(family.defaults, defaults);
  const Config config = text.config.Over(Config(&defaults));
  RefuseUnreadKeys(config, family);
  if (text.type.empty() &&
      !config.Has({"num_key_value_heads", "num_key_value_heads_per_layer",
                   "num_kv_heads", "n_kv_heads", "n_head_kv", "multi_query",
                   "multi_query_group_num", "kv_lora_rank"})) {
    model.notes.emplace_back(
        "the config has no num_key_value_heads, so every attention head is "
        "taken to have keys and values of its own");
  }

  const Config::Names type_names = {"dtype", "torch_dtype"};
  auto type = text.config.Text(type_names);
  if (!type) type = text.enclosing.Text(type_names);
  if (!type && dtype.empty()) {
    model.notes.emplace_back(
        "the config has no dtype, so bfloat16 is taken; --dtype changes that");
  }
  const auto model_type = [&] {
    return ElementType::Named(type.value_or("bfloat16"));
  };
  const ElementType cache_type = [&] {
    if (!dtype.empty()) return ElementType::Named(dtype);
    const auto quantised = QuantisedType(text.config.Over(text.enclosing));
    return quantised ? *quantised : model_type();
  }();

  const std::vector<LayerKind> kinds = LayerKinds(config, family);
  const AttentionShapes attention(config, family, kinds.size(), cache_type);
  model.layers = kinds.size();
  for (uint32_t layer = 0; layer < model.layers; ++layer) {
    const LayerKind kind = kinds[layer];
    if (kind != LayerKind::kNoCache && kind != LayerKind::kRecurrent) {
      for (const Part& part : attention.Of(layer, kind))
        Add(model, layer, part);
    }
    if (kind == LayerKind::kRecurrent || kind == LayerKind::kFullAndRecurrent) {
      for (const Part& part :
           StateShapes(config, family.recurrence, model_type())) {
        Add(model, layer, part);
      }
    }
  }
  RequireSensibleSize(model);
  return model;
}

}  // namespace

Model ParseModelConfig(std::string_view bytes, std::string_view dtype) {
  rapidjson::Document document;
  Parse(WithoutFences(DecodeText(bytes)), document);
  const Config whole(&document);
  TextModel text = FindTextModel(whole);
  // A config that has only the name of its class is no shape written by hand.
  if (const auto classes = whole.Texts({"architectures"});
      text.type.empty() && !classes.empty()) {
    text.type = TypeOfClass(classes.front());
  }
  try {
    return Size(text, dtype);
  } catch (const UsageError& error) {
    if (text.type.empty()) throw;
    throw UsageError(Cat("the cache of ", Quoted(text.type),
                         " cannot be sized: ", error.what(),
                         "; to approximate it, write its shape in a config "
                         "with no model_type or architectures"));
  }
}

}  // namespace kvf::cli
