package javascript

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"strconv"

	"github.com/dop251/goja"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/format/jsonvalue"
	"github.com/sluice-engine/sluice/internal/units"
)

const (
	// maxSafe is the largest integer that a JavaScript number represents exactly and uniquely.
	maxSafe = 1<<53 - 1
	// maxDigits limits the length of a BigInt that is parsed, because parsing takes more than linear time.
	maxDigits = 1000
)

// A codec converts between JSON and JavaScript values without changing the numbers.
type codec struct {
	ctx            context.Context
	vm             *goja.Runtime
	maxDepth       int
	maxSize        devices.Size
	stringify, raw goja.Callable
	// digits has the digits of each decimal that was read, by its slot.
	digits map[slot]json.Number
	// exact has the numbers beyond maxSafe that were read with no loss, such as 6.02e23.
	exact map[float64]bool
}

// A slot is one property of an object or an array.
type slot struct {
	parent *goja.Object
	key    string
}

// name describes the slot in an error.
func (s slot) name() string {
	if s.key == "" {
		return "the value"
	}
	return strconv.Quote(s.key)
}

// newCodec also makes the script's own JSON.parse and JSON.stringify keep large integers.
func newCodec(ctx context.Context, vm *goja.Runtime, maxDepth int, maxSize devices.Size) *codec {
	c := &codec{
		ctx:       ctx,
		vm:        vm,
		maxDepth:  maxDepth,
		maxSize:   maxSize,
		stringify: method(vm, "JSON", "stringify"),
		raw:       method(vm, "JSON", "rawJSON"),
		digits:    map[slot]json.Number{},
		exact:     map[float64]bool{},
	}
	check(vm.Get("JSON").ToObject(vm).Set("parse", c.parse))
	bigIntPrototype := vm.Get("BigInt").ToObject(vm).Get("prototype").ToObject(vm)
	check(bigIntPrototype.Set("toJSON", func(call goja.FunctionCall) goja.Value {
		return c.rawNumber(call.This.String())
	}))
	return c
}

func method(vm *goja.Runtime, global, name string) goja.Callable {
	f, _ := goja.AssertFunction(vm.Get(global).ToObject(vm).Get(name)) // it is built in
	return f
}

// rawNumber returns a value that is written to JSON as exactly these digits. It does not support arithmetic.
func (c *codec) rawNumber(digits string) goja.Value { return must(c.raw(nil, c.vm.ToValue(digits))) }

// parse is the script's JSON.parse.
func (c *codec) parse(call goja.FunctionCall) goja.Value {
	text := []byte(call.Argument(0).String())
	value, _, err := c.read(text)
	if errors.Is(err, jsonvalue.ErrSyntax) {
		err = syntaxError(text)
	}
	if err != nil {
		message := c.vm.ToValue("JSON.parse: " + err.Error())
		panic(must(c.vm.New(c.vm.Get("SyntaxError"), message)))
	}
	reviver, ok := goja.AssertFunction(call.Argument(1))
	if !ok {
		return value
	}
	root := c.vm.NewObject()
	define(root, "", value)
	return c.revive(reviver, root, "", 0)
}

func (c *codec) revive(reviver goja.Callable, parent *goja.Object, key string, depth int) goja.Value {
	value := parent.Get(key)
	if object, ok := value.(*goja.Object); ok && object.ClassName() != "RawJSON" && depth < c.maxDepth {
		for _, name := range object.Keys() {
			revived := c.revive(reviver, object, name, depth+1)
			if goja.IsUndefined(revived) {
				check(object.Delete(name))
			} else {
				define(object, name, revived)
			}
		}
	} else if value == nil {
		value = goja.Undefined()
	}
	return must(reviver(parent, c.vm.ToValue(key), value))
}

// write returns a value as JSON. It throws where JSON.stringify would lose a number's digits or an object's content.
func (c *codec) write(value goja.Value) string {
	depths := map[*goja.Object]int{}
	size := 0
	replacer := func(call goja.FunctionCall) goja.Value {
		c.checkContext()
		parent := call.This.ToObject(c.vm)
		key := call.Argument(0).String()
		value := call.Argument(1)
		size++
		switch v := value.(type) {
		case goja.String:
			size += v.Length()
		case *goja.Object:
			c.rejectOpaque(v)
			depths[v] = depths[parent] + 1
			if depths[v] > c.maxDepth && v.ClassName() != "RawJSON" {
				panic(c.vm.NewTypeError("the value is nested deeper than the limit of %d", c.maxDepth))
			}
		}
		if devices.Size(size) > c.maxSize {
			panic(c.vm.NewTypeError("the value is larger than the limit of %s", units.FormatSize(c.maxSize)))
		}
		if goja.IsNumber(value) {
			return c.restoreDigits(value, slot{parent, key})
		}
		return value
	}
	text := must(c.stringify(nil, value, c.vm.ToValue(replacer)))
	if goja.IsUndefined(text) {
		panic(c.vm.NewTypeError("a function or a symbol cannot be written as JSON"))
	}
	return text.String()
}

// rejectOpaque throws for the built-in objects that JSON.stringify writes as {}, whatever they contain.
func (c *codec) rejectOpaque(object *goja.Object) {
	tag := object.GetSymbol(goja.SymToStringTag)
	if tag == nil {
		return
	}
	advice := map[string]string{
		"Map": "Object.fromEntries(map)", "Set": "[...set]", "ArrayBuffer": "new Uint8Array(buffer)", "Promise": "its result, within then()",
	}
	if instead, opaque := advice[tag.String()]; opaque {
		panic(c.vm.NewTypeError("JSON cannot hold this %s; write %s", tag.String(), instead))
	}
}

// restoreDigits returns a number with the digits that it was read with, if the script has not changed it.
func (c *codec) restoreDigits(value goja.Value, target slot) goja.Value {
	f := value.ToFloat()
	if digits, ok := c.digits[target]; ok {
		if read, _ := digits.Float64(); read == f {
			return c.rawNumber(digits.String())
		}
	}
	switch {
	case math.IsNaN(f) || math.IsInf(f, 0):
		panic(c.vm.NewTypeError("%s is %s, which JSON cannot hold", target.name(), value.String()))
	case math.Abs(f) > maxSafe && !c.exact[f]:
		panic(c.vm.NewTypeError("%s is a number beyond 2^53 and may have lost digits; use a BigInt, such as 9007199254740993n", target.name()))
	}
	return value
}

// checkContext throws if the context has ended. Go code needs this, because goja interrupts only JavaScript.
func (c *codec) checkContext() {
	if err := c.ctx.Err(); err != nil {
		panic(c.vm.NewGoError(err))
	}
}
