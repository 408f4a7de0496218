#include "cli/workload/files/text_file.h"

#include <unistd.h>

#include <array>
#include <cerrno>
#include <filesystem>
#include <memory>
#include <system_error>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "cli/support/error.h"
#include "cli/support/text.h"
#include "rapidjson/encodedstream.h"
#include "rapidjson/memorystream.h"
#include "rapidjson/stringbuffer.h"
#include "zlib.h"

namespace kvf::cli {
namespace {

std::string ToUtf8(std::string_view bytes) {
  rapidjson::MemoryStream memory(bytes.data(), bytes.size());
  rapidjson::AutoUTFInputStream<unsigned, rapidjson::MemoryStream> in(memory);
  if (in.GetType() == rapidjson::kUTF8) return std::string(bytes);
  using Transcoder =
      rapidjson::Transcoder<rapidjson::AutoUTF<unsigned>, rapidjson::UTF8<>>;
  rapidjson::StringBuffer out;
  while (in.Peek() != 0 || memory.Tell() < bytes.size()) {
    if (!Transcoder::Transcode(in, out)) out.Put('?');
  }
  return {out.GetString(), out.GetSize()};
}

}  // namespace

std::string ReadFile(const std::string& path, uint64_t most_bytes) {
  const auto refuse_size = [&](std::string_view size) {
    throw UsageError(Cat("it holds ", size, " bytes, and the limit is ",
                         Grouped(most_bytes)));
  };
  std::error_code no_size;
  const uint64_t size = std::filesystem::file_size(path, no_size);
  if (!no_size && size > most_bytes) refuse_size(Grouped(size));

  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(
      path == "-" ? gzdopen(dup(STDIN_FILENO), "rb")
                  : gzopen(path.c_str(), "rbe"),
      gzclose);
  if (!file) throw UsageError(std::generic_category().message(errno));
  std::string bytes;
  std::array<char, 65536> buffer{};
  for (int got = 1; got > 0;) {
    got = gzread(file.get(), buffer.data(), buffer.size());
    int status = Z_OK;
    // It begins with the file's name, which the caller adds.
    const std::string_view error = gzerror(file.get(), &status);
    if (status != Z_OK) {
      throw UsageError(
          Cat(status == Z_ERRNO ? "" : "its gzip data is damaged: ",
              Trim(error.substr(error.rfind(':') + 1))));
    }
    if (bytes.size() + got > most_bytes) {
      refuse_size(Cat("at least ", Grouped(bytes.size() + got)));
    }
    bytes.append(buffer.data(), got);
  }
  return bytes;
}

std::string DecodeText(std::string_view bytes) {
  std::string text =
      absl::StrReplaceAll(ToUtf8(bytes), {{"\r\r\n", "\n"},
                                          {"\r\n", "\n"},
                                          {"\r", "\n"},
                                          {"\u00a0", " "},
                                          {"\u202f", " "},
                                          {"\ufeff", ""},
                                          {"\x1a", ""}});  // Ends a DOS file.
  if (text.find('\0') != std::string::npos) {
    throw UsageError(
        "it is not text; unpack it, or save it as CSV or JSON, first");
  }
  return text;
}

std::string WithoutFences(std::string_view text) {
  return absl::StrJoin(absl::StrSplit(text, '\n'), "\n",
                       [](std::string* out, std::string_view line) {
                         if (!line.starts_with("```")) out->append(line);
                       });
}

}  // namespace kvf::cli
