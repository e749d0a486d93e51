// Usage: loops connect|append
// Prints the microseconds that one round of a short loop of system calls takes.
#include <arpa/inet.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { ROUNDS = 10000 };

static int must(int result, const char *what) {
    if (result < 0) {
        perror(what);
        exit(1);
    }
    return result;
}

static double now_us(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e6 + now.tv_nsec / 1e3;
}

// Each round connects, accepts, passes one byte and closes both ends.
static void connect_rounds(void) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    struct sockaddr *any = (struct sockaddr *)&address;
    socklen_t size = sizeof address;
    int listener = must(socket(AF_INET, SOCK_STREAM, 0), "socket");
    must(bind(listener, any, size), "bind");
    must(listen(listener, 16), "listen");
    must(getsockname(listener, any, &size), "getsockname");
    for (int round = 0; round < ROUNDS; round++) {
        char byte = 0;
        int client = must(socket(AF_INET, SOCK_STREAM, 0), "socket");
        must(connect(client, any, size), "connect");
        int server = must(accept(listener, NULL, NULL), "accept");
        must(write(client, &byte, 1), "write");
        must(read(server, &byte, 1), "read");
        close(server);
        close(client);
    }
}

// The file is older than the command, so undo must be able to bring it back.
static void append_rounds(void) {
    for (int round = 0; round < ROUNDS; round++) {
        int file = must(open("part0/module0/file0.txt", O_WRONLY | O_APPEND), "open");
        must(write(file, "\n", 1), "write");
        close(file);
    }
}

int main(int count, char **words) {
    double start = now_us();
    (count > 1 && strcmp(words[1], "connect") == 0 ? connect_rounds : append_rounds)();
    printf("%f\n", (now_us() - start) / ROUNDS);
}
