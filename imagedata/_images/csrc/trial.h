#pragma once

#include <stdbool.h>

/* Whether the loaded libjpeg gives the same pixels through feeder.c as it does alone. */
bool feeder_passes_trial(void);
