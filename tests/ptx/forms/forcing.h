/* Makes Plait take a form and a choice of the test's, and judges what it then computes. It
 * is for tests that are linked with --wrap=ptx_list_choices. */
#ifndef TESTS_PTX_FORMS_FORCING_H
#define TESTS_PTX_FORMS_FORCING_H

#include "ptx/ptx.h"
#include "tests/support/check.h"
#include "tests/support/trial.h"

typedef struct {
    ptx_form form;
    int sm;
    plait_precision precision;
    bool partial; /* the form leaves some products to the one before it */
} setting;

/* From now on a kernel gets `choice` if that is listed, and otherwise the form's choice number
 * `turn`, counted round and round. */
void force(const setting *s, ptx_choice choice, int turn);
/* Whether some kernel has got that choice since. */
bool choice_was_taken(void);

/* What is rounded only before it is multiplied must be as close as in f32. */
typedef enum { ROUNDED_AFTER, ROUNDED_BEFORE } rounding;

/* Frees the trial. Gives its fault, "wrong", "conflicts" or "". */
const char *judge(const setting *s, trial *t, rounding how);
void assert_right(const setting *s, trial *t, rounding how);
/* The form's choices for the trial's last product. Frees the trial. */
ptx_choices choices_for(arena *memory, const setting *s, trial *t);

#endif
