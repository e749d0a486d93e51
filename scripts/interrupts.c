// Counts the calls of mkdir and rmdir that fail with EINTR while signals arrive. Outside a sandbox none does.
// Usage: interrupts children|timer PROCESSES CALLS
// Prints the interrupted calls and the signals of all processes together.
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

enum { CALLS_PER_CHILD = 20, TIMER_MICROSECONDS = 1000 };

static struct {
    _Atomic long interrupted, signals;
} *counts;

static void count_signal(int number) {
    (void)number;
    counts->signals++;
}

static void make_calls(int uses_timer, int calls) {
    // Without SA_RESTART, as dash and Python install their handlers.
    struct sigaction action = {.sa_handler = count_signal};
    sigaction(uses_timer ? SIGALRM : SIGCHLD, &action, NULL);
    struct itimerval timer = {{0, TIMER_MICROSECONDS}, {0, TIMER_MICROSECONDS}};
    if (uses_timer) setitimer(ITIMER_REAL, &timer, NULL);
    char name[32];
    snprintf(name, sizeof name, "folder-%d", getpid());
    for (int call = 0; call < calls; call++) {
        if (!uses_timer && call % CALLS_PER_CHILD == 0) {
            while (waitpid(-1, NULL, WNOHANG) > 0) {}
            if (fork() == 0) _exit(0);
        }
        while ((call % 2 ? rmdir(name) : mkdir(name, 0700)) != 0) {
            if (errno != EINTR) {
                perror(name);
                exit(1);
            }
            counts->interrupted++;
        }
    }
}

int main(int count, char **arguments) {
    if (count != 4) return 2;
    counts = mmap(NULL, sizeof *counts, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int processes = atoi(arguments[2]);
    for (int process = 0; process < processes; process++) {
        if (fork() == 0) {
            make_calls(strcmp(arguments[1], "timer") == 0, atoi(arguments[3]) / processes);
            return 0;
        }
    }
    int status, failed = 0;
    while (wait(&status) > 0) failed |= status;
    printf("%ld %ld\n", counts->interrupted, counts->signals);
    return failed != 0;
}
