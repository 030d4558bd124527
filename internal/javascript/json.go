package javascript

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"math"
	"math/big"
	"strconv"
	"strings"

	"github.com/dop251/goja"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/units"
)

const (
	// maxSafe is the last integer that a JavaScript number tells from its neighbours.
	maxSafe = 1<<53 - 1
	// maxDigits bounds a BigInt that is read, since that takes more than linear time.
	maxDigits = 1000
)

var errTooDeep = errors.New("the JSON is nested too deeply")

// A codec carries JSON in and out of a runtime without changing its numbers.
type codec struct {
	ctx            context.Context
	vm             *goja.Runtime
	maxDepth       int
	maxSize        devices.Size
	stringify, raw goja.Callable
	// spelled has the digits of the decimals that were read, by where they stand.
	spelled map[slot]json.Number
	// exact has the numbers beyond maxSafe that were read with no loss, such as 6.02e23.
	exact map[float64]bool
}

type slot struct {
	holder *goja.Object
	key    string
}

// newCodec also makes the script's own JSON.parse and JSON.stringify keep large integers.
func newCodec(ctx context.Context, vm *goja.Runtime, maxDepth int, maxSize devices.Size) *codec {
	c := &codec{ctx, vm, maxDepth, maxSize, method(vm, "JSON", "stringify"), method(vm, "JSON", "rawJSON"), map[slot]json.Number{}, map[float64]bool{}}
	check(vm.Get("JSON").ToObject(vm).Set("parse", c.parse))
	check(vm.Get("BigInt").ToObject(vm).Get("prototype").ToObject(vm).Set("toJSON", func(call goja.FunctionCall) goja.Value {
		return c.verbatim(call.This.String())
	}))
	return c
}

func method(vm *goja.Runtime, global, name string) goja.Callable {
	f, _ := goja.AssertFunction(vm.Get(global).ToObject(vm).Get(name)) // it is built in
	return f
}

// verbatim returns a value that is written as these digits, and refuses arithmetic.
func (c *codec) verbatim(digits string) goja.Value { return must(c.raw(nil, c.vm.ToValue(digits))) }

// parse is the script's JSON.parse.
func (c *codec) parse(call goja.FunctionCall) goja.Value {
	value, err := c.read(call.Argument(0).String())
	if err != nil {
		panic(must(c.vm.New(c.vm.Get("SyntaxError"), c.vm.ToValue("JSON.parse: "+err.Error()))))
	}
	reviver, ok := goja.AssertFunction(call.Argument(1))
	if !ok {
		return value
	}
	root := c.vm.NewObject()
	define(root, "", value)
	return c.revive(reviver, root, "", 0)
}

func (c *codec) revive(reviver goja.Callable, holder *goja.Object, key string, depth int) goja.Value {
	value := holder.Get(key)
	if object, ok := value.(*goja.Object); ok && object.ClassName() != "RawJSON" && depth < c.maxDepth {
		for _, name := range object.Keys() {
			if revived := c.revive(reviver, object, name, depth+1); goja.IsUndefined(revived) {
				check(object.Delete(name))
			} else {
				define(object, name, revived)
			}
		}
	} else if value == nil {
		value = goja.Undefined()
	}
	return must(reviver(holder, c.vm.ToValue(key), value))
}

func (c *codec) read(text string) (goja.Value, error) {
	d := json.NewDecoder(strings.NewReader(text))
	d.UseNumber()
	value, err := c.next(d, slot{}, 0)
	if errors.Is(err, io.EOF) {
		return nil, errors.New("the JSON ends too soon")
	} else if err != nil {
		return nil, err
	}
	if _, err := d.Token(); !errors.Is(err, io.EOF) {
		return nil, errors.New("text follows the JSON value")
	}
	return value, nil
}

// next reads the value that will stand at place.
func (c *codec) next(d *json.Decoder, place slot, depth int) (goja.Value, error) {
	c.heed()
	token, err := d.Token()
	if err != nil {
		return nil, err
	}
	if digits, ok := token.(json.Number); ok {
		return c.number(digits, place), nil
	} else if _, opens := token.(json.Delim); !opens {
		return c.vm.ToValue(token), nil
	} else if depth == c.maxDepth {
		return nil, errTooDeep
	}
	holder, isObject := c.vm.NewArray(), token == json.Delim('{')
	if isObject {
		holder = c.vm.NewObject()
	}
	for i := 0; d.More(); i++ {
		key := strconv.Itoa(i)
		if isObject {
			if token, err = d.Token(); err != nil {
				return nil, err
			}
			key, _ = token.(string) // the decoder takes no other key
		}
		value, err := c.next(d, slot{holder, key}, depth+1)
		if err != nil {
			return nil, err
		}
		define(holder, key, value)
	}
	_, err = d.Token()
	return holder, err
}

func (c *codec) number(digits json.Number, place slot) goja.Value {
	text, whole := digits.String(), !strings.ContainsAny(digits.String(), ".eE")
	f, _ := digits.Float64() // out of range it is infinite
	switch {
	case math.Abs(f) <= maxSafe:
	case whole && len(text) <= maxDigits:
		integer, _ := new(big.Int).SetString(text, 10)
		return c.vm.ToValue(integer)
	case significant(text) != significant(strconv.FormatFloat(f, 'e', -1, 64)):
		return c.verbatim(text)
	default:
		c.exact[f] = true
	}
	if !whole {
		c.spelled[place] = digits
	}
	return c.vm.ToValue(f)
}

func significant(number string) string {
	mantissa, _, _ := strings.Cut(strings.ToLower(number), "e")
	return strings.Trim(strings.Replace(mantissa, ".", "", 1), "-0")
}

// write returns a value as JSON. It throws where JSON.stringify would lose a number, or what an object holds.
func (c *codec) write(value goja.Value) string {
	depths, size := map[*goja.Object]int{}, 0
	text := must(c.stringify(nil, value, c.vm.ToValue(func(call goja.FunctionCall) goja.Value {
		c.heed()
		holder, key, value := call.This.ToObject(c.vm), call.Argument(0).String(), call.Argument(1)
		size++
		switch v := value.(type) {
		case goja.String:
			size += v.Length()
		case *goja.Object:
			c.refuseOpaque(v)
			if depths[v] = depths[holder] + 1; depths[v] > c.maxDepth && v.ClassName() != "RawJSON" {
				panic(c.vm.NewTypeError("the value is nested deeper than the limit of %d", c.maxDepth))
			}
		}
		if devices.Size(size) > c.maxSize {
			panic(c.vm.NewTypeError("the value is larger than the limit of %s", units.FormatSize(c.maxSize)))
		}
		if goja.IsNumber(value) {
			return c.spell(value, slot{holder, key})
		}
		return value
	})))
	if goja.IsUndefined(text) {
		panic(c.vm.NewTypeError("a function or a symbol cannot be written as JSON"))
	}
	return text.String()
}

// refuseOpaque throws for the built-in objects that would be written as {}, whatever they hold.
func (c *codec) refuseOpaque(object *goja.Object) {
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

// spell gives a number the digits that it came with, if it is as it was read.
func (c *codec) spell(value goja.Value, place slot) goja.Value {
	f := value.ToFloat()
	if digits, ok := c.spelled[place]; ok {
		if read, _ := digits.Float64(); read == f {
			return c.verbatim(digits.String())
		}
	}
	name := "the value"
	if place.key != "" {
		name = strconv.Quote(place.key)
	}
	switch {
	case math.IsNaN(f) || math.IsInf(f, 0):
		panic(c.vm.NewTypeError("%s is %s, which JSON cannot hold", name, value.String()))
	case math.Abs(f) > maxSafe && !c.exact[f]:
		panic(c.vm.NewTypeError("%s is a number beyond 2^53 and may have lost digits; use a BigInt, such as 9007199254740993n", name))
	}
	return value
}

// heed throws once the context has ended, since no interrupt reaches Go code.
func (c *codec) heed() {
	if err := c.ctx.Err(); err != nil {
		panic(c.vm.NewGoError(err))
	}
}
