package query

import (
	"context"
	"encoding/gob"
	"encoding/json"
	"strings"
	"unicode/utf8"

	"github.com/itchyny/gojq"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/plaintext"
	"github.com/sluice-engine/sluice/internal/worker"
)

type expression struct {
	source  string
	limits  Limits
	reader  *reader
	code    *gojq.Code
	program *worker.Program
	cost    cost
	// variables and reads say what code needs of a message. Nothing else is built.
	variables []string
	reads     *selection
	// readsText says that it also needs the body's own bytes.
	readsText bool
	// path is set if the program does not need the interpreter.
	path *path
}

func (e *expression) Eval(ctx context.Context, m *devices.Message) (any, bool, error) {
	p, err := e.place(ctx, m)
	defer p.release(ctx)
	if err != nil {
		return nil, false, err
	}
	if p.local {
		return e.evaluate(context.Background(), p.message)
	}
	r, err := e.resultFromWorker(ctx, m, p.message, asTree)
	if err != nil || r.kind == "" {
		return nil, false, err
	}
	var t tree
	err = gob.NewDecoder(strings.NewReader(r.data)).Decode(&t)
	return t.Value, err == nil, err
}

func (e *expression) Test(ctx context.Context, m *devices.Message) (bool, error) {
	r, err := e.result(ctx, m, asCondition)
	return r.data == "true", err
}

func (e *expression) Value(ctx context.Context, m *devices.Message) (devices.Value, bool, error) {
	r, err := e.result(ctx, m, asValue)
	m.ProgramOutput += devices.Size(len(r.data))
	if limit := worker.MaxOutput(e.limits.Memory); err == nil && m.ProgramOutput > limit {
		return devices.Value{}, false, tooMuchOutput("jq", e.limits)
	}
	return devices.Value{Type: devices.Type(r.kind), Data: r.data}, r.kind != "", err
}

func (e *expression) String() string { return e.source }

// result runs the program where it belongs.
func (e *expression) result(ctx context.Context, m *devices.Message, f form) (result, error) {
	p, err := e.place(ctx, m)
	defer p.release(ctx)
	switch {
	case err != nil:
		return result{}, err
	case p.local:
		return e.resultHere(context.Background(), p.message, f)
	}
	return e.resultFromWorker(ctx, m, p.message, f)
}

// resultHere runs the program in this process, until ctx ends.
func (e *expression) resultHere(ctx context.Context, m *devices.Message, f form) (result, error) {
	value, gave, err := e.evaluate(ctx, m)
	if err != nil {
		return result{}, err
	}
	return e.resultIn(f, m, value, gave)
}

func (e *expression) evaluate(ctx context.Context, m *devices.Message) (value any, gave bool, err error) {
	if e.path != nil {
		if value, ok := e.follow(m); ok {
			return value, true, nil
		}
	}
	return e.run(ctx, m)
}

// follow looks up the plain path. It gives up on anything that is an error, so
// that the interpreter alone words those.
func (e *expression) follow(m *devices.Message) (any, bool) {
	var (
		value any
		err   error
		keys  = e.path.keys
	)
	switch {
	case e.path.variable == "":
		value, err = e.reader.input(m)
	case e.path.variable == "$meta" && len(keys) > 0:
		if entry, ok := m.Meta[keys[0]]; ok {
			value = e.reader.metaValue(entry)
		}
		keys = keys[1:]
	default:
		value = e.reader.variable(e.path.variable, m)
	}
	for _, key := range keys {
		object, ok := value.(map[string]any)
		if !ok && value != nil {
			return nil, false
		}
		value = object[key]
	}
	return value, err == nil || intact(value)
}

// intact reports whether a value owes nothing to bytes that are not text. Such
// a value is still given, so that a stray byte elsewhere costs no message its key.
func intact(value any) bool {
	switch value := value.(type) {
	case string:
		return !strings.ContainsRune(value, utf8.RuneError)
	case json.Number, bool:
		return true
	}
	return false
}

func (e *expression) run(ctx context.Context, m *devices.Message) (value any, ok bool, err error) {
	// Fields and keys are computed at intake, where no device's guard stands
	// between a panic in a library and the process.
	defer func() {
		if cause := recover(); cause != nil {
			value, ok, err = nil, false, permanent("jq: %s", brief(cause))
		}
	}()
	var input any
	if !e.reads.isEmpty() {
		if input, err = e.reader.input(m); err != nil {
			return nil, false, err
		}
	}
	values := make([]any, len(e.variables))
	for i, name := range e.variables {
		if name == runVariable {
			values[i] = &xpathRun{ctx.Done(), e.reader, m}
		} else {
			values[i] = e.reader.variable(name, m)
		}
	}
	results := e.code.RunWithContext(ctx, input, values...)
	for {
		next, more := results.Next()
		if !more {
			return value, ok, checkDepth(ctx, value, e.limits.Depth)
		}
		if err, failed := next.(error); failed {
			return nil, false, e.explain(m, "jq: "+brief(err))
		}
		if ok {
			return nil, false, permanent("jq gave more than one result; collect them with [ ], or pick one with first( )")
		}
		value, ok = next, true
	}
}

// explain returns a program's error, and says why if it was given a string for what looks like JSON.
func (e *expression) explain(m *devices.Message, text string) error {
	if !e.reads.isEmpty() {
		if broken := plaintext.BrokenJSON(m.Body()); broken != nil {
			return permanent("%s (%w)", text, broken)
		}
	}
	return permanent("%s", text)
}

// checkDepth refuses a result that would overflow the stack of whoever encodes
// it. It watches ctx because a small value can hold itself exponentially often.
func checkDepth(ctx context.Context, value any, limit int) error {
	if within(ctx, value, limit) {
		return nil
	}
	return permanent("the result of jq is nested deeper than the limit of %d", limit)
}

func within(ctx context.Context, value any, depth int) bool {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			if depth == 0 || !within(ctx, item, depth-1) {
				return false
			}
		}
	case map[string]any:
		for _, item := range value {
			if depth == 0 || !within(ctx, item, depth-1) {
				return false
			}
		}
	default:
		return true
	}
	return depth > 0 && ctx.Err() == nil
}
