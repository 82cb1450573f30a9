/* A static function with the name of one in calls.c. */
#include "subject.h"

KEEP static int twin(int value)
{
    return value * 5;
}

int call_other_twin(int value)
{
    return twin(value) + 1;
}
