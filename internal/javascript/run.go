package javascript

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/dop251/goja"
	"github.com/dop251/goja/parser"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/units"
	"github.com/sluice-engine/sluice/internal/worker"
)

const (
	maxCalls = 2000
	// maxLines is far more than a history keeps, and bounds a loop that logs.
	maxLines = 1000
)

// A run is one message's turn. It has a runtime of its own, so nothing is left for the next.
type run struct {
	*script
	ctx     context.Context
	vm      *goja.Runtime
	json    *codec
	message *devices.Message

	body, meta part
	lines      int
	erred      bool
	rejected   []*goja.Promise
}

// run runs the script, and writes its changes to out if they count.
func (s *script) run(ctx context.Context, m *devices.Message, out *worker.Output) (result devices.Result) {
	defer func() {
		if cause := recover(); cause != nil {
			result = devices.Fail(devices.Permanent(fmt.Errorf("the script broke its interpreter: %v", cause)))
		}
	}()
	r := &run{script: s, ctx: ctx, vm: goja.New(), message: m}
	r.vm.SetMaxCallStackSize(maxCalls)
	r.vm.SetParserOptions(parser.WithDisableSourceMaps)
	r.vm.SetPromiseRejectionTracker(r.track)
	r.json = newCodec(ctx, r.vm, s.maxDepth, s.maxBody)

	result = r.step(r.call)
	if result.Outcome == devices.Passed || result.Outcome == devices.Delayed {
		if written := r.step(func() { r.writeBack(out) }); written.Outcome != devices.Passed {
			return written
		}
	}
	return result
}

// step does work that may run JavaScript, until the context ends.
func (r *run) step(work func()) devices.Result {
	r.vm.ClearInterrupt()
	defer context.AfterFunc(r.ctx, func() { r.vm.Interrupt(r.ctx.Err()) })()
	err := r.protect(work)
	if err == nil {
		return devices.Pass()
	}
	reason := "the script threw a value that cannot be shown"
	if interrupt, ok := errors.AsType[*goja.InterruptedError](err); ok {
		if result, chosen := interrupt.Value().(devices.Result); chosen {
			return result
		}
		reason = "the script was stopped"
	} else if overflow, ok := errors.AsType[*goja.StackOverflowError](err); ok {
		reason = fmt.Sprintf("calls are nested deeper than the limit of %d%s", maxCalls, thrownAt(overflow.Stack()))
	} else if thrown, ok := errors.AsType[*goja.Exception](err); ok {
		_ = r.protect(func() { reason = r.show(thrown.Value()) }) // else the reason above stands
		reason += thrownAt(thrown.Stack()) + r.whyText()
	}
	return devices.Fail(devices.Permanent(errors.New(reason)))
}

// protect returns what work throws, also if a script could not catch it.
func (r *run) protect(work func()) error {
	call, _ := goja.AssertFunction(r.vm.ToValue(func(goja.FunctionCall) goja.Value { work(); return goja.Undefined() }))
	_, err := call(nil)
	return err
}

func (r *run) call() {
	msg := r.msg()
	r.provide(msg)
	main, _ := goja.AssertFunction(must(r.vm.RunProgram(r.program))) // compile made it one
	if value := must(main(goja.Undefined())); !goja.IsUndefined(value) && !value.SameAs(msg) {
		panic(r.vm.NewTypeError("the script returned a value, which has no use: assign to msg.body, or call filter()"))
	}
}

// track keeps the rejections that nothing has handled, which would otherwise pass unseen.
func (r *run) track(p *goja.Promise, operation goja.PromiseRejectionOperation) {
	if operation == goja.PromiseRejectionReject {
		r.rejected = append(r.rejected, p)
	} else {
		r.rejected = slices.DeleteFunc(r.rejected, func(other *goja.Promise) bool { return other == p })
	}
}

// provide sets the script's globals.
func (r *run) provide(msg *goja.Object) {
	vars, log := r.vm.NewObject(), r.vm.NewObject()
	for name, value := range r.vars {
		define(vars, name, r.vm.ToValue(value))
	}
	for name, level := range map[string]slog.Level{"debug": slog.LevelDebug, "log": slog.LevelInfo, "info": slog.LevelInfo, "warn": slog.LevelWarn, "error": slog.LevelError} {
		check(log.Set(name, func(call goja.FunctionCall) goja.Value {
			r.log(level, call.Arguments)
			return goja.Undefined()
		}))
	}
	for name, value := range map[string]any{
		"msg": msg, "vars": vars, "log": log, "console": log,
		"filter": r.ending(func(why goja.Value) devices.Result { return devices.Filter(r.reason(why)) }),
		"cancel": r.ending(func(why goja.Value) devices.Result { return devices.Cancel(errors.New(r.reason(why))) }),
		"fail":   r.ending(func(why goja.Value) devices.Result { return devices.Fail(errors.New(r.reason(why))) }),
		"delay":  r.ending(r.delay),
	} {
		check(r.vm.Set(name, value))
	}
}

// ending returns a function that ends the script at once, past any catch.
func (r *run) ending(result func(goja.Value) devices.Result) func(goja.FunctionCall) goja.Value {
	return func(call goja.FunctionCall) goja.Value {
		r.vm.Interrupt(result(call.Argument(0)))
		return goja.Undefined()
	}
}

func (r *run) reason(why goja.Value) string {
	if text := r.show(why); text != "" && !goja.IsUndefined(why) {
		return text
	}
	return "the script gave no reason"
}

func (r *run) delay(end goja.Value) devices.Result {
	switch end := end.Export().(type) {
	case time.Time:
		if !end.After(time.Now()) {
			return devices.Pass()
		}
		return devices.Delay(end)
	case string:
		if wait, err := units.ParseDuration(end); err == nil {
			return devices.Delay(time.Now().Add(wait))
		}
	}
	panic(r.vm.NewTypeError(`delay takes a valid Date, or a duration such as "90s"`))
}

func (r *run) log(level slog.Level, values []goja.Value) {
	// The first error is kept even past the limit, since it fails the message.
	firstError := level >= slog.LevelError && !r.erred
	if r.lines++; r.lines > maxLines && !firstError {
		return
	}
	r.erred = r.erred || firstError
	words := make([]string, len(values))
	for i, value := range values {
		words[i] = r.show(value)
	}
	line := strings.Join(words, " ")
	if line == "" && firstError {
		line = "the script logged an error"
	}
	r.message.Log(level, line)
}

// show writes an object as JSON where it can, and anything else as text.
func (r *run) show(value goja.Value) string {
	if object, ok := value.(*goja.Object); ok && object.ClassName() != "Error" {
		var text string
		if r.vm.Try(func() { text = r.json.write(value) }) == nil {
			return text
		}
	}
	return value.String()
}

// check throws err into the runtime, which is how a Go function fails there.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// define sets a property even if its name is special, as __proto__ is.
func define(object *goja.Object, name string, value goja.Value) {
	check(object.DefineDataProperty(name, value, goja.FLAG_TRUE, goja.FLAG_TRUE, goja.FLAG_TRUE))
}
