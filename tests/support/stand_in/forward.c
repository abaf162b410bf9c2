/* Exports C functions that hand their arguments to the Python module MODULE, in the same process.

   No function of the driver that is used takes a float or a struct by value, or more than 12 arguments. So
   one signature serves them all, and Python reads as many arguments as the function has. */
typedef unsigned long long word;
#define PARAMETERS word a, word b, word c, word d, word e, word f, word g, word h, word i, word j, word k, word l
typedef word (*function)(PARAMETERS);

int Py_IsInitialized(void), PyGILState_Ensure(void);
void PyGILState_Release(int), PyErr_Print(void), abort(void);
void *PyImport_ImportModule(const char *), *PyLong_AsVoidPtr(void *);
void *PyObject_CallMethod(void *, const char *, const char *, ...);

static function resolve(const char *name) {
    int state = PyGILState_Ensure();
    void *module = PyImport_ImportModule(MODULE);
    void *address = module ? PyObject_CallMethod(module, "address_of", "s", name) : 0;
    if (!address) {
        PyErr_Print();
        abort();
    }
    function found = (function)PyLong_AsVoidPtr(address);
    PyGILState_Release(state);
    return found;
}

#define FORWARD(name)                                                 \
    word name(PARAMETERS) {                                           \
        static function target;                                       \
        if (!Py_IsInitialized()) return 4; /* the driver has ended */ \
        if (!target) target = resolve(#name);                         \
        return target(a, b, c, d, e, f, g, h, i, j, k, l);            \
    }
