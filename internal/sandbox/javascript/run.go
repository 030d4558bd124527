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
	"github.com/sluice-engine/sluice/internal/sandbox/worker"
	"github.com/sluice-engine/sluice/internal/units"
)

const (
	maxCalls = 2000
	// maxLines limits a script that logs in a loop. It is far more than a message's history keeps.
	maxLines = 1000
)

// A run is one execution of a script, for one message. It has its own runtime, so no state reaches the next run.
type run struct {
	*script
	ctx     context.Context
	vm      *goja.Runtime
	json    *codec
	globals *lazyGlobals
	message *devices.Message

	body, meta  part
	lines       int
	loggedError bool
	rejected    []*goja.Promise
}

// run runs the script. If the message passes or is delayed, it writes the script's changes to out.
func (s *script) run(ctx context.Context, m *devices.Message, out *worker.Output) (result devices.Result) {
	defer func() {
		if cause := recover(); cause != nil {
			result = devices.Fail(devices.Permanent(fmt.Errorf("the script broke its interpreter: %v", cause)))
		}
	}()
	r := &run{script: s, ctx: ctx, vm: goja.New(), message: m}
	r.vm.SetMaxCallStackSize(maxCalls)
	r.vm.SetParserOptions(parser.WithDisableSourceMaps)
	r.vm.SetPromiseRejectionTracker(r.trackRejection)
	r.json = newCodec(ctx, r.vm, s.maxDepth, s.maxBody)

	result = r.step(r.call)
	if result.Outcome == devices.Passed || result.Outcome == devices.Delayed {
		written := r.step(func() { r.writeBack(out) })
		if written.Outcome != devices.Passed {
			return written
		}
	}
	return result
}

// step runs work, which may run JavaScript, and converts what it throws to a result.
// The JavaScript is interrupted when the context ends.
func (r *run) step(work func()) devices.Result {
	r.vm.ClearInterrupt()
	stop := context.AfterFunc(r.ctx, func() { r.vm.Interrupt(r.ctx.Err()) })
	defer stop()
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
		_ = r.protect(func() { reason = r.format(thrown.Value()) }) // if this throws too, the default reason stays
		reason += thrownAt(thrown.Stack()) + r.invalidJSONNote()
	}
	return devices.Fail(devices.Permanent(errors.New(reason)))
}

// protect runs work and returns what it throws, including errors that a script cannot catch.
func (r *run) protect(work func()) error {
	function := r.vm.ToValue(func(goja.FunctionCall) goja.Value {
		work()
		return goja.Undefined()
	})
	call, _ := goja.AssertFunction(function)
	_, err := call(nil)
	return err
}

func (r *run) call() {
	msg := r.msg()
	r.setGlobals(msg)
	main, _ := goja.AssertFunction(must(r.vm.RunProgram(r.program))) // compile wrapped the script in a function
	value := must(main(goja.Undefined()))
	if !goja.IsUndefined(value) && !value.SameAs(msg) {
		panic(r.vm.NewTypeError("the script returned a value, which has no use: assign to msg.body, or call filter()"))
	}
}

// trackRejection records the rejected promises that have no handler, so that they fail the message.
func (r *run) trackRejection(p *goja.Promise, operation goja.PromiseRejectionOperation) {
	if operation == goja.PromiseRejectionReject {
		r.rejected = append(r.rejected, p)
	} else {
		r.rejected = slices.DeleteFunc(r.rejected, func(other *goja.Promise) bool { return other == p })
	}
}

// lookup is lookup(table, key) and lookup(table, key, default).
func (r *run) lookup(call goja.FunctionCall) goja.Value {
	hasDefault := len(call.Arguments) > 2
	row, err := r.findRow.Lookup(call.Argument(0).Export(), call.Argument(1).Export(), hasDefault)
	if err != nil {
		panic(r.vm.NewTypeError("%s", err))
	}
	if !row.Found() {
		return call.Argument(2)
	}
	object := r.vm.NewObject()
	for i, column := range row.Columns {
		define(object, column, r.vm.ToValue(row.Values[i]))
	}
	return object
}

// exitWith returns a function that ends the script at once with a result. The script cannot catch that.
func (r *run) exitWith(result func(goja.Value) devices.Result) func(goja.FunctionCall) goja.Value {
	return func(call goja.FunctionCall) goja.Value {
		r.vm.Interrupt(result(call.Argument(0)))
		return goja.Undefined()
	}
}

func (r *run) reason(why goja.Value) string {
	if text := r.format(why); text != "" && !goja.IsUndefined(why) {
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
	firstError := level >= slog.LevelError && !r.loggedError
	r.lines++
	if r.lines > maxLines && !firstError {
		return
	}
	if firstError {
		r.loggedError = true
	}
	words := make([]string, len(values))
	for i, value := range values {
		words[i] = r.format(value)
	}
	line := strings.Join(words, " ")
	if line == "" && firstError {
		line = "the script logged an error"
	}
	r.message.Log(level, line)
}

// format writes an object as JSON where it can, and anything else as text.
func (r *run) format(value goja.Value) string {
	if object, ok := value.(*goja.Object); ok && object.ClassName() != "Error" {
		var text string
		if r.vm.Try(func() { text = r.json.write(value) }) == nil {
			return text
		}
	}
	return value.String()
}

// check throws err as a JavaScript exception. goja expects a Go function to do that with a panic.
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
