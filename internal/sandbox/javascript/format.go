package javascript

import (
	"maps"
	"slices"

	"github.com/dop251/goja"

	"github.com/sluice-engine/sluice/internal/format"
	"github.com/sluice-engine/sluice/internal/format/formats"
	"github.com/sluice-engine/sluice/internal/format/jsonvalue"
)

// formatFunction returns a format's function, such as xpath. It reads the body as it reached the script.
func (r *run) formatFunction(f formats.Function) func(goja.FunctionCall) goja.Value {
	return func(call goja.FunctionCall) goja.Value {
		result, err := f.CallOn(r.ctx, r.message, call.Argument(0).String(), r.maxDepth, r.namespaces)
		if err != nil {
			panic(r.vm.NewTypeError("%s", err))
		}
		return r.fromPlain(result)
	}
}

// formatFilter returns a format's filter, such as hl7_set. Its first argument is the input.
func (r *run) formatFilter(f format.Filter) func(goja.FunctionCall) goja.Value {
	return func(call goja.FunctionCall) goja.Value {
		if count := len(call.Arguments) - 1; count < f.MinArguments || count > f.MaxArguments {
			panic(r.vm.NewTypeError("%s cannot take %d arguments; the first is its input, such as msg.body", f.Name, count+1))
		}
		values := make([]any, len(call.Arguments))
		for i, argument := range call.Arguments {
			values[i] = r.toPlain(argument)
		}
		result, err := f.Call(values[0], values[1:])
		if err != nil {
			panic(r.vm.NewTypeError("%s: %s", f.Name, err))
		}
		return r.fromPlain(result)
	}
}

// toPlain converts a value as JSON would.
func (r *run) toPlain(value goja.Value) any {
	if _, isObject := value.(*goja.Object); !isObject {
		return value.Export()
	}
	plain, _ := jsonvalue.Parse([]byte(r.json.write(value)))
	return plain
}

// fromPlain makes real arrays and objects, where goja would only wrap Go's.
func (r *run) fromPlain(value any) goja.Value {
	switch value := value.(type) {
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = r.fromPlain(item)
		}
		return r.vm.NewArray(items...)
	case map[string]any:
		object := r.vm.NewObject()
		for _, name := range slices.Sorted(maps.Keys(value)) {
			define(object, name, r.fromPlain(value[name]))
		}
		return object
	}
	return r.vm.ToValue(value)
}
