package javascript

import (
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/dop251/goja"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/format/formats"
)

// globalMakers has a function that makes each global of a script, except msg.
var globalMakers = sync.OnceValue(func() map[string]func(*run) any {
	makers := map[string]func(*run) any{
		"vars":    func(r *run) any { return r.newVars() },
		"log":     func(r *run) any { return r.newLog() },
		"console": func(r *run) any { return r.globals.Get("log") },
		"lookup":  func(r *run) any { return r.lookup },
		"delay":   func(r *run) any { return r.exitWith(r.delay) },
		"filter": func(r *run) any {
			return r.exitWith(func(why goja.Value) devices.Result { return devices.Filter(r.reason(why)) })
		},
		"cancel": func(r *run) any {
			return r.exitWith(func(why goja.Value) devices.Result { return devices.Cancel(errors.New(r.reason(why))) })
		},
		"fail": func(r *run) any {
			return r.exitWith(func(why goja.Value) devices.Result { return devices.Fail(errors.New(r.reason(why))) })
		},
	}
	for _, f := range formats.Functions() {
		makers[f.Name] = func(r *run) any { return r.formatFunction(f) }
	}
	for _, f := range formats.Filters() {
		makers[f.Name] = func(r *run) any { return r.formatFilter(f) }
	}
	return makers
})

// globalsIn returns the globals whose names occur in a script's text.
func globalsIn(source string) []string {
	names := slices.Sorted(maps.Keys(globalMakers()))
	return slices.DeleteFunc(names, func(name string) bool { return !strings.Contains(source, name) })
}

// lazyGlobals makes each global on its first use. Making all of them would take longer than most scripts run.
type lazyGlobals struct {
	run    *run
	makers map[string]func(*run) any
	made   map[string]goja.Value
}

// setGlobals sets the globals that the script names. The global object inherits the others, for
// a script that computes a name. That alone would not do: goja refuses to assign to an inherited global.
func (r *run) setGlobals(msg *goja.Object) {
	r.globals = &lazyGlobals{run: r, makers: globalMakers(), made: map[string]goja.Value{}}
	check(r.vm.Set("msg", msg))
	for _, name := range r.namedGlobals {
		check(r.vm.Set(name, r.globals.Get(name)))
	}
	check(r.vm.GlobalObject().SetPrototype(r.vm.NewDynamicObject(r.globals)))
}

// Get implements [goja.DynamicObject].
func (g *lazyGlobals) Get(name string) goja.Value {
	if g.made[name] == nil && g.Has(name) {
		g.made[name] = g.run.vm.ToValue(g.makers[name](g.run))
	}
	return g.made[name]
}

// Has implements [goja.DynamicObject].
func (g *lazyGlobals) Has(name string) bool { return g.makers[name] != nil }

// Keys implements [goja.DynamicObject].
func (g *lazyGlobals) Keys() []string { return slices.Sorted(maps.Keys(g.makers)) }

// Set implements [goja.DynamicObject]. An assignment to a global does not come here: it sets a property of the global object.
func (*lazyGlobals) Set(string, goja.Value) bool { return false }

// Delete implements [goja.DynamicObject].
func (*lazyGlobals) Delete(string) bool { return false }

func (r *run) newVars() *goja.Object {
	vars := r.vm.NewObject()
	for name, value := range r.vars {
		define(vars, name, r.vm.ToValue(value))
	}
	return vars
}

func (r *run) newLog() *goja.Object {
	levels := map[string]slog.Level{
		"debug": slog.LevelDebug, "log": slog.LevelInfo, "info": slog.LevelInfo, "warn": slog.LevelWarn, "error": slog.LevelError,
	}
	log := r.vm.NewObject()
	for name, level := range levels {
		define(log, name, r.vm.ToValue(func(call goja.FunctionCall) goja.Value {
			r.log(level, call.Arguments)
			return goja.Undefined()
		}))
	}
	return log
}
