#include <coroutine>

struct Task {
    struct promise_type {
        Task get_return_object() { return {std::coroutine_handle<promise_type>::from_promise(*this)}; }
        std::suspend_never initial_suspend() { return {}; }
        std::suspend_always final_suspend() noexcept { return {}; }
        void return_void() {}
        void unhandled_exception() {}
    };
    std::coroutine_handle<promise_type> handle;
    static constexpr double ratio = -3.25;
};

volatile int sink;

Task count(int step) {
    int total = step * 2;
    for (int round = 0; round < 3; round++) {
        co_await std::suspend_always{};
        total += round + step;
        sink = total; // resumed
    }
}

int main() {
    for (Task task = count(5); !task.handle.done();) task.handle.resume();
}
