/* A reactor's yield. Heat and catalyst reinforce each other; stirring only adds.
 * Called as `reactor PARAMS RESULTS`, it reads flat JSON or Dakota's format and answers in kind. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char text[4096];

static double parameter(const char *name) {
    char key[64];
    int json = text[0] == '{';
    snprintf(key, sizeof key, json ? "\"%s\":" : " %s\n", name);
    const char *at = strstr(text, key);
    if (!at) {
        fprintf(stderr, "no parameter %s\n", name);
        exit(2);
    }
    if (json) return strtod(at + strlen(key), NULL);
    while (at > text && at[-1] != '\n') at--; /* Dakota puts the value before its name. */
    return strtod(at, NULL);
}

int main(int argc, char **argv) {
    FILE *in = argc == 3 ? fopen(argv[1], "r") : NULL;
    if (!in || !fread(text, 1, sizeof text - 1, in)) {
        fprintf(stderr, "usage: reactor PARAMS RESULTS\n");
        return 2;
    }
    double rate = parameter("catalyst") * exp((parameter("temperature") - 350) / 20);
    double yield = rate / (1 + rate) + 0.05 * sqrt(parameter("stirring"));

    FILE *out = fopen(argv[2], "w");
    if (!out) return 1;
    fprintf(out, text[0] == '{' ? "{\"yield\": %.17g}\n" : "%.17g yield\n", yield);
    return fclose(out) != 0;
}
