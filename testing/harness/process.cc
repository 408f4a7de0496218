#include "testing/harness/process.h"

#include <csignal>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <optional>
#include <stdexcept>
#include <string_view>

namespace kvf::test {
namespace {

constexpr std::string_view kProgram = "test-worker";
constexpr double kHangSeconds = 90;

// A request's `word` says what to call, and a reply's what was thrown.
struct Message {
  intptr_t word = 0;
  std::string body;
};
constexpr intptr_t kReturned = 0;
constexpr intptr_t kThrewOther = -1;  // Any other word is a kvf_code.

// Code is loaded at another address in each process, but in one piece.
intptr_t CodeBase() {
  return reinterpret_cast<intptr_t>(&Process::ServeIfChild);
}

// Nothing if the other process goes away or `limit` seconds pass.
std::optional<Message> Receive(process::Channel& channel, double limit) try {
  return process::Decode<Message>(channel.Receive(limit));
} catch (const std::runtime_error&) {
  return std::nullopt;
}

Message Serve(const Message& request) try {
  const auto thunk = reinterpret_cast<std::string (*)(std::string_view)>(
      CodeBase() + request.word);
  return {kReturned, thunk(request.body)};
} catch (const kvferry::Error& error) {
  return {error.code(), error.what()};
} catch (const std::exception& error) {
  return {kThrewOther, error.what()};
}

void ReportIfAny(const std::optional<std::string>& ending) {
  if (ending) ReportFailure("a child " + *ending);
}

}  // namespace

Process::Process() : child_(kProgram) {}

Process::~Process() {
  child_.channel().HangUp();
  Resume();
  ReportIfAny(child_.Reap(kHangSeconds));
}

void Process::Freeze() {
  if (!alive()) throw std::logic_error("a dead child cannot be frozen");
  child_.Signal(SIGSTOP);
  child_.AwaitStop(kHangSeconds);
}

void Process::Resume() { child_.Signal(SIGCONT); }

void Process::Kill() { ReportIfAny(child_.Kill()); }

int64_t Process::Count(const std::string& what) const {
  const std::filesystem::directory_iterator entries(
      "/proc/" + std::to_string(pid_) + "/" + what);
  return std::distance(begin(entries), end(entries));
}

uint64_t Process::Memory(const std::string& field) const {
  std::ifstream status("/proc/" + std::to_string(pid_) + "/status");
  for (std::string word; status >> word;) {
    if (uint64_t kib = 0; word == field + ":" && status >> kib)
      return kib << 10;
  }
  throw std::runtime_error("the kernel does not report " + field);
}

std::string Process::Call(Thunk thunk, std::string request) {
  if (!alive()) throw std::logic_error("the child is dead");
  process::Channel& channel = child_.channel();
  channel.Send(process::Encode(Message{
      reinterpret_cast<intptr_t>(thunk) - CodeBase(), std::move(request)}));
  std::optional<Message> reply = Receive(channel, kHangSeconds);
  if (!reply) {
    const auto ending = child_.Reap(channel.ended() ? kHangSeconds : 0);
    throw std::runtime_error("a child " + ending.value_or("exited") +
                             " instead of answering");
  }
  if (reply->word == kReturned) return std::move(reply->body);
  if (reply->word == kThrewOther) throw std::runtime_error(reply->body);
  throw kvferry::Error(static_cast<kvf_code>(reply->word), reply->body.c_str());
}

bool Process::ServeIfChild(int argc, char** argv) {
  if (process::ChildProgram(argc, argv) != kProgram) return false;
  process::Channel parent = process::ChannelToParent();
  while (const std::optional<Message> request = Receive(parent, 1e9))
    parent.Send(process::Encode(Serve(*request)));
  return true;
}

}  // namespace kvf::test
