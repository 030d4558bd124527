package javascript

import (
	"bytes"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/dop251/goja"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/plaintext"
	"github.com/sluice-engine/sluice/internal/units"
	"github.com/sluice-engine/sluice/internal/worker"
)

// A part is the body or the metadata, as the script has it.
type part struct {
	// value is nil until the script reads or sets it.
	value goja.Value
	// read has what each entry, or under "" the body, would be written as when
	// it was read. One that still comes out so keeps the bytes that it came with.
	read map[string]devices.Value
}

// msg returns the script's view of the message.
func (r *run) msg() *goja.Object {
	m, msg := r.message, r.vm.NewObject()
	for name, value := range map[string]any{"id": m.ID, "traceId": m.TraceID, "key": m.Key, "attempt": m.Attempt, "idempotencyKey": m.IdempotencyKey} {
		check(msg.DefineDataProperty(name, r.vm.ToValue(value), goja.FLAG_FALSE, goja.FLAG_FALSE, goja.FLAG_TRUE))
	}
	r.lazy(msg, "body", &r.body, r.readBody, true)
	r.lazy(msg, "meta", &r.meta, r.readMeta, true)
	r.lazy(msg, "text", new(part), func() goja.Value { return r.vm.ToValue(plaintext.String(m.Body())) }, false)
	r.lazy(msg, "bytes", new(part), func() goja.Value { return r.byteArray(bytes.Clone(m.Body())) }, false)
	// Setting a misspelt name then throws.
	must(method(r.vm, "Object", "preventExtensions")(nil, msg))
	return msg
}

// lazy defines a property that costs nothing unless the script uses it.
func (r *run) lazy(msg *goja.Object, name string, p *part, read func() goja.Value, writable bool) {
	get := func(goja.FunctionCall) goja.Value {
		if p.value == nil {
			p.value = read()
		}
		return p.value
	}
	set := func(call goja.FunctionCall) goja.Value {
		if !writable {
			panic(r.vm.NewTypeError("msg.%s cannot be set: assign to msg.body", name))
		}
		p.value = call.Argument(0)
		return goja.Undefined()
	}
	check(msg.DefineAccessorProperty(name, r.vm.ToValue(get), r.vm.ToValue(set), goja.FLAG_FALSE, goja.ToFlag(writable)))
}

func (r *run) readBody() goja.Value {
	body := r.message.Body()
	text := plaintext.Unmarked(body)
	value, err := r.json.read(string(text))
	switch {
	case errors.Is(err, errTooDeep):
		panic(r.vm.NewTypeError("the body's JSON is nested deeper than the limit of %d", r.maxDepth))
	case err != nil:
		value = r.vm.ToValue(plaintext.String(body))
	default:
		if err := plaintext.Check(body, text); err != nil {
			panic(r.vm.NewTypeError("the body's JSON cannot be read: %s", err))
		}
	}
	r.body.read = map[string]devices.Value{"": r.export(value)}
	return value
}

// whyText adds to an error why msg.body was a string, if the script read one that looks like JSON.
func (r *run) whyText() string {
	if r.body.read[""].Type == devices.TypeText {
		if broken := plaintext.BrokenJSON(r.message.Body()); broken != nil {
			return " (" + broken.Error() + ")"
		}
	}
	return ""
}

func (r *run) readMeta() goja.Value {
	meta := r.vm.NewObject()
	r.meta.read = map[string]devices.Value{}
	for _, name := range slices.Sorted(maps.Keys(r.message.Meta)) {
		entry := r.message.Meta[name]
		value := r.vm.ToValue(entry.Data)
		switch entry.Type {
		case devices.TypeBinary:
			value = r.byteArray([]byte(entry.Data))
		case devices.TypeNumber, devices.TypeJSON:
			if parsed, err := r.json.read(entry.Data); err == nil {
				value = parsed
			}
		}
		define(meta, name, value)
		r.meta.read[name] = r.export(value)
	}
	return meta
}

func (r *run) byteArray(data []byte) goja.Value {
	return must(r.vm.New(r.vm.Get("Uint8Array"), r.vm.ToValue(r.vm.NewArrayBuffer(data))))
}

// export returns a script's value as metadata, and the zero Value for null or undefined.
func (r *run) export(value goja.Value) devices.Value {
	switch {
	case goja.IsNull(value) || goja.IsUndefined(value):
		return devices.Value{}
	case goja.IsString(value):
		return devices.Text(value.String())
	case value.ExportType() == reflect.TypeFor[[]byte]():
		return devices.Binary(value.Export().([]byte))
	}
	text := r.json.write(value)
	if strings.ContainsAny(text[:1], "-0123456789") {
		return devices.Number(text)
	}
	return devices.JSON(text)
}

// writeBack gives out what the script changed.
func (r *run) writeBack(out *worker.Output) {
	if len(r.rejected) > 0 {
		panic(r.rejected[0].Result())
	}
	meta := r.newMeta()
	if r.body.value != nil {
		body := r.export(r.body.value)
		if before, read := r.body.read[""]; !read || body != before {
			if body.Type == "" {
				panic(r.vm.NewTypeError("msg.body is null or undefined; to drop a message, call filter()"))
			}
			out.Type, out.Data = string(body.Type), body.Data
		}
	}
	if r.meta.value != nil {
		out.Meta, out.SetsMeta = meta, true
	}
}

func (r *run) newMeta() devices.Metadata {
	if r.meta.value == nil {
		return r.message.Meta
	}
	object, ok := r.meta.value.(*goja.Object)
	if !ok || object.ClassName() != "Object" {
		panic(r.vm.NewTypeError("msg.meta must be an object"))
	}
	meta, size := devices.Metadata{}, 0
	for _, name := range object.Keys() {
		value := r.export(object.Get(name))
		if before, read := r.meta.read[name]; read && value == before {
			meta[name] = r.message.Meta[name]
		} else if value.Type != "" {
			meta[name] = value
		}
		if size += len(name) + len(value.Data); devices.Size(size) > r.maxBody {
			panic(r.vm.NewTypeError("msg.meta is larger than the limit of %s", units.FormatSize(r.maxBody)))
		}
	}
	return meta
}
