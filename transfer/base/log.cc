#include "transfer/base/log.h"

#include <pthread.h>

#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <list>
#include <mutex>
#include <new>
#include <string>
#include <utility>

#include "transfer/base/text.h"
#include "transfer/base/thread.h"

namespace kvf {
namespace {

constexpr size_t kMostQueuedLines = 4096;
constexpr size_t kLongestLine = 4096;

class Logger {
 public:
  void Configure(kvf_log_callback callback, void* context) {
    const std::lock_guard lock(sink_mutex_);
    callback_ = callback;
    context_ = context;
  }

  void Add(int32_t level, std::string line) {
    const std::lock_guard lock(queue_mutex_);
    if (lines_.size() >= kMostQueuedLines) {
      ++dropped_;
      return;
    }
    lines_.emplace_back(level, std::move(line));
    Start();
    changed_.notify_all();
  }

  void CountDropped() {
    const std::lock_guard lock(queue_mutex_);
    ++dropped_;
  }

  void Flush() {
    std::unique_lock lock(queue_mutex_);
    if (lines_.empty() || !Start()) return;
    changed_.wait_for(lock, std::chrono::milliseconds(100),
                      [this] { return lines_.empty(); });
  }

 private:
  // Under the queue's lock. Returns whether the thread runs. If it cannot
  // start, the lines wait for the next line or flush.
  bool Start() try {
    if (!started_) StartThread("kvferry-log", [this] { Run(); }).detach();
    return started_ = true;
  } catch (const std::exception&) {
    return false;
  }

  // It allocates nothing.
  [[noreturn]] void Run() {
    std::unique_lock lock(queue_mutex_);
    while (true) {
      changed_.wait(lock, [this] { return !lines_.empty(); });
      const auto [level, line] = std::move(lines_.front());
      const size_t dropped = std::exchange(dropped_, 0);
      lock.unlock();
      if (dropped > 0) {
        std::array<char, 64> notice{};
        std::snprintf(notice.data(), notice.size(),
                      "%zu log lines were dropped", dropped);
        Deliver(KVF_LOG_WARNING, notice.data());
      }
      Deliver(level, line.c_str());
      lock.lock();
      lines_.pop_front();
      changed_.notify_all();
    }
  }

  void Deliver(int32_t level, const char* line) {
    const std::lock_guard lock(sink_mutex_);
    if (callback_ != nullptr) {
      callback_(context_, level, line);
    } else {
      std::fprintf(stderr, "kvferry: %s\n", line);
    }
  }

  // Recursive, so that a callback may replace itself.
  std::recursive_mutex sink_mutex_;
  kvf_log_callback callback_ = nullptr;
  void* context_ = nullptr;

  std::mutex queue_mutex_;
  std::condition_variable changed_;
  std::list<std::pair<int32_t, std::string>> lines_;
  size_t dropped_ = 0;
  bool started_ = false;
};

std::atomic<int32_t> least_level = KVF_LOG_WARNING;

// Never destroyed, since loops may log during exit. A forked child starts a new
// one: it has no log thread, and the parent's locks may be held. Neither needs
// the heap.
Logger& TheLogger() {
  alignas(Logger) static std::array<std::byte, sizeof(Logger)> storage;
  static Logger* logger = [] {
    pthread_atfork(nullptr, nullptr,
                   [] { logger = new (storage.data()) Logger; });
    return new (storage.data()) Logger;
  }();
  return *logger;
}

}  // namespace

void ConfigureLog(int32_t min_level, kvf_log_callback callback, void* context) {
  least_level = min_level;
  TheLogger().Configure(callback, context);
}

bool LogEnabled(int32_t level) {
  return level >= least_level.load(std::memory_order_relaxed);
}

void LogLine(int32_t level, std::string_view line) try {
  if (LogEnabled(level)) TheLogger().Add(level, Printable(line, kLongestLine));
} catch (const std::bad_alloc&) {
  TheLogger().CountDropped();
}

void FlushLog() { TheLogger().Flush(); }

}  // namespace kvf
