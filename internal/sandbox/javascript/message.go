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
	"github.com/sluice-engine/sluice/internal/format/formats"
	"github.com/sluice-engine/sluice/internal/format/jsonvalue"
	"github.com/sluice-engine/sluice/internal/sandbox/worker"
	"github.com/sluice-engine/sluice/internal/units"
)

// A part is the body or the metadata, as a JavaScript value.
type part struct {
	// value is nil until the script reads or sets it.
	value goja.Value
	// read has the exported form of each entry, or of the body under "", at the time when it was
	// read. If the form is the same after the script, the message keeps its original bytes.
	read map[string]devices.Value
}

// msg returns the script's view of the message.
func (r *run) msg() *goja.Object {
	m := r.message
	msg := r.vm.NewObject()
	readOnly := map[string]any{"id": m.ID, "traceId": m.TraceID, "key": m.Key, "attempt": m.Attempt, "idempotencyKey": m.IdempotencyKey}
	for name, value := range readOnly {
		check(msg.DefineDataProperty(name, r.vm.ToValue(value), goja.FLAG_FALSE, goja.FLAG_FALSE, goja.FLAG_TRUE))
	}
	r.defineLazy(msg, "body", &r.body, r.readBody, true)
	r.defineLazy(msg, "meta", &r.meta, r.readMeta, true)
	r.defineLazy(msg, "text", new(part), func() goja.Value { return r.vm.ToValue(string(r.text())) }, false)
	r.defineLazy(msg, "bytes", new(part), func() goja.Value { return r.byteArray(bytes.Clone(m.Body())) }, false)
	// This makes it an error to set a misspelled property.
	must(method(r.vm, "Object", "preventExtensions")(nil, msg))
	return msg
}

// defineLazy defines a property that costs nothing unless the script uses it.
func (r *run) defineLazy(msg *goja.Object, name string, p *part, read func() goja.Value, writable bool) {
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

// text returns the body's text, and throws if it has none.
func (r *run) text() []byte {
	text, err := formats.Text(r.message)
	if err != nil {
		panic(r.vm.NewTypeError("the body cannot be read: %s. For binary data, use msg.bytes", err))
	}
	return text
}

func (r *run) readBody() goja.Value {
	text := r.text()
	value, verbatim, err := r.json.read(text)
	if errors.Is(err, jsonvalue.ErrTooDeep) {
		panic(r.vm.NewTypeError("the body's JSON is nested deeper than the limit of %d", r.maxDepth))
	}
	if err != nil {
		value = r.vm.ToValue(string(text))
	}
	if verbatim {
		// This gives the same as an export, in a small part of the time.
		r.body.read = map[string]devices.Value{"": devices.JSON(r.json.respell(text))}
	} else {
		r.body.read = map[string]devices.Value{"": r.export(value)}
	}
	return value
}

// invalidJSONNote returns a note for an error if msg.body was a string because its JSON is invalid. Otherwise it returns "".
func (r *run) invalidJSONNote() string {
	if r.body.read[""].Type == devices.TypeText {
		if broken := formats.JSONSyntaxError(r.message); broken != nil {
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
			if read, _, err := r.json.read([]byte(entry.Data)); err == nil {
				value = read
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

// writeBack copies the script's changes to out.
func (r *run) writeBack(out *worker.Output) {
	if len(r.rejected) > 0 {
		panic(r.rejected[0].Result())
	}
	meta := r.newMeta()
	if r.body.value != nil {
		body := r.export(r.body.value)
		before, wasRead := r.body.read[""]
		if !wasRead || body != before {
			if body.Type == "" {
				panic(r.vm.NewTypeError("msg.body is null or undefined; to drop a message, call filter()"))
			}
			out.Type = string(body.Type)
			out.Data = body.Data
		}
	}
	if r.meta.value != nil {
		out.Meta = meta
		out.SetsMeta = true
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
	meta := devices.Metadata{}
	size := 0
	for _, name := range object.Keys() {
		value := r.export(object.Get(name))
		if before, read := r.meta.read[name]; read && value == before {
			meta[name] = r.message.Meta[name]
		} else if value.Type != "" {
			meta[name] = value
		}
		size += len(name) + len(value.Data)
		if devices.Size(size) > r.maxBody {
			panic(r.vm.NewTypeError("msg.meta is larger than the limit of %s", units.FormatSize(r.maxBody)))
		}
	}
	return meta
}
