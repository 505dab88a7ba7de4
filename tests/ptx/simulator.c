#include "tests/ptx/simulator.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/support/check.h"

const sim_controls *simulate(int sm)
{
    void *library = dlopen(built_file("sim/libcuda.so.1").text, RTLD_NOW);
    const sim_controls *sim = library ? dlsym(library, "plait_sim") : NULL;
    if (!sim)
        fail_with("%s; `make sim` builds the simulated driver", dlerror());
    char number[16];
    (void)snprintf(number, sizeof number, "%d", sm);
    setenv("PLAIT_SIM_ARCH", number, true);
    sim->reset();
    return sim;
}
