// The program's host code: its calls into the runtime, and its touching memory that it should not.
#include <execinfo.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "access.hpp"
#include "api.hpp"

namespace sim {
namespace {

constexpr int kStackDepth = 48;

using CallHandler = u64 (*)(const char* name, const u64* arguments);
CallHandler on_call = nullptr;

thread_local void* stack[kStackDepth];
thread_local int stack_size = 0;

bool catching_faults = false;
std::vector<Region*> guarded;
std::set<u64> readable_pages;

// The host cannot be watched, but it can be made to fault. A page's first fault may be a read or a
// write; once the page is readable, a second can only be a write.
bool touch_guarded(u64 address) {
  const u64 page_size = getpagesize(), page = address / page_size * page_size;
  for (Region* region : guarded) {
    if (page < region->base || page >= region->base + region->size) continue;
    const bool is_read = readable_pages.insert(page).second;
    mprotect(reinterpret_cast<void*>(page), page_size,
             is_read ? PROT_READ : PROT_READ | PROT_WRITE);
    if (address - region->base < region->size) {
      check_bulk(*machine, *region, address - region->base, 1, is_read ? kStrongRead : kStrongWrite,
                 false);
    }
    return true;
  }
  return false;
}

void on_fault(int number, siginfo_t* info, void*) {
  stack_size = backtrace(stack, kStackDepth);
  const u64 address = reinterpret_cast<u64>(info->si_addr);
  if (machine && touch_guarded(address)) return;
  // Returning repeats the access, which now ends the process in the usual way.
  signal(number, SIG_DFL);
  if (!machine || machine->launch) return;
  const Region* region = nearest_region(*machine, address);
  const Place place = region ? Place{region->space, region->id, i64(address - region->base), 1, 0}
                             : Place{Space::kGeneric, 0, i64(address), 1, 0};
  const Event event{EventKind::kHostFault, {}, {}, place, {}};
  machine->on_event(&event);
}

}  // namespace

void unguard_host_memory() {
  for (Region* region : guarded) mprotect(region->data, region->size, PROT_READ | PROT_WRITE);
  guarded.clear();
  readable_pages.clear();
}

// After sim_begin with the work that the host has not waited for.
SIM_API void sim_guard_host_memory() {
  for (Region* region : machine->host_visible) {
    const auto& latest = region->shadow.latest;
    const bool busy =
        *std::max_element(std::begin(latest), std::end(latest)) >= machine->ordered_before;
    if (!catching_faults || !busy) continue;
    mprotect(region->data, region->size, PROT_NONE);
    guarded.push_back(region);
  }
}

SIM_API void sim_catch_host_faults() {
  // The handler runs Python, and must also run when the fault is that the stack is full.
  static const Zeroed<u8> spare_stack = zeroed<u8>(8 << 20);
  const stack_t spare{spare_stack.get(), 0, 8 << 20};
  sigaltstack(&spare, nullptr);
  backtrace(stack, 1);  // The first call loads the unwinder, which is no job for a signal handler.
  struct sigaction action = {};
  action.sa_sigaction = on_fault;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  for (int number : {SIGSEGV, SIGBUS}) sigaction(number, &action, nullptr);
  catching_faults = true;
}

SIM_API void sim_set_runtime(CallHandler handler) { on_call = handler; }

// The return addresses at the latest runtime call or fault on this thread, innermost first.
SIM_API int sim_host_stack(void** addresses) {
  std::copy_n(stack, stack_size, addresses);
  return stack_size;
}

// Every function of the stand-in runtime comes here. Once Python is gone, they all do nothing.
SIM_API u64 academy_runtime_call(const char* name, const u64* arguments) {
  if (!on_call) return 0;
  stack_size = backtrace(stack, kStackDepth);
  return on_call(name, arguments);
}

}  // namespace sim
