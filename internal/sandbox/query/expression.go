package query

import (
	"cmp"
	"context"
	"encoding/gob"
	"encoding/json"
	"strings"
	"unicode/utf8"

	"github.com/itchyny/gojq"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/format/formats"
	"github.com/sluice-engine/sluice/internal/sandbox/lookup"
	"github.com/sluice-engine/sluice/internal/sandbox/worker"
)

type expression struct {
	source  string
	limits  Limits
	reader  *reader
	code    *gojq.Code
	program *worker.Program
	// tree is for analysis. Where that is possible, it has the imported definitions inlined.
	tree *gojq.Query
	cost cost
	// constantSize is the size of what the program has besides the message: its text, and a row of a table.
	constantSize int
	// namespaces and findRow come from the [Scope]. In a worker they come with each job.
	namespaces     map[string]string
	findRow        lookup.Finder
	usesTables     bool
	hasPlaceholder bool
	// variables, functions and reads say what code needs of a message. Nothing else is built.
	variables []string
	functions []formats.Function
	reads     *selection
	// readsText is set if it also needs the whole body, as bytes or as text.
	readsText bool
	// path is set if the program does not need the interpreter.
	path *path
}

func (e *expression) Eval(ctx context.Context, m *devices.Message) (_ any, _ bool, err error) {
	defer noteFailure(m, &err)
	p, err := e.plan(ctx, m)
	defer p.release(ctx)
	if err != nil {
		return nil, false, err
	}
	if p.local {
		value, ok, err := e.evaluate(context.Background(), p.message)
		return value, ok, cmp.Or(err, checkNestedText(value))
	}
	r, err := e.resultFromWorker(ctx, m, p.message, asTree)
	if err != nil || r.kind == "" {
		return nil, false, err
	}
	var t tree
	err = gob.NewDecoder(strings.NewReader(r.data)).Decode(&t)
	return t.Value, err == nil, err
}

func (e *expression) Test(ctx context.Context, m *devices.Message) (_ bool, err error) {
	defer noteFailure(m, &err)
	r, err := e.result(ctx, m, asCondition)
	return r.data == "true", err
}

func (e *expression) Value(ctx context.Context, m *devices.Message) (_ devices.Value, _ bool, err error) {
	defer noteFailure(m, &err)
	r, err := e.result(ctx, m, asValue)
	m.ProgramOutput += devices.Size(len(r.data))
	if limit := worker.MaxOutput(e.limits.Memory); err == nil && m.ProgramOutput > limit {
		return devices.Value{}, false, outputLimitError("jq", e.limits)
	}
	return devices.Value{Type: devices.Type(r.kind), Data: r.data}, r.kind != "", err
}

// noteFailure sets [devices.Message.ProgramFailed] if the error is set.
func noteFailure(m *devices.Message, err *error) {
	if *err != nil {
		m.ProgramFailed = true
	}
}

func (e *expression) String() string { return e.source }

// result runs the program in this process or in a worker, as [expression.plan] decides.
func (e *expression) result(ctx context.Context, m *devices.Message, f form) (result, error) {
	p, err := e.plan(ctx, m)
	defer p.release(ctx)
	switch {
	case err != nil:
		return result{}, err
	case p.local:
		return e.resultInProcess(context.Background(), p.message, f)
	}
	return e.resultFromWorker(ctx, m, p.message, f)
}

// resultInProcess runs the program in this process, until ctx ends.
func (e *expression) resultInProcess(ctx context.Context, m *devices.Message, f form) (result, error) {
	value, hasValue, err := e.evaluate(ctx, m)
	if err != nil {
		return result{}, err
	}
	return e.convertResult(f, m, value, hasValue)
}

func (e *expression) evaluate(ctx context.Context, m *devices.Message) (value any, hasValue bool, err error) {
	if e.path != nil {
		if value, ok := e.lookUpPath(m); ok {
			return value, true, nil
		}
	}
	return e.run(ctx, m)
}

// lookUpPath looks up the plain path without the interpreter. It returns false where jq would
// give an error, so that all error texts come from the interpreter.
func (e *expression) lookUpPath(m *devices.Message) (any, bool) {
	var (
		value any
		err   error
		keys  = e.path.keys
	)
	switch {
	case e.path.variable == "":
		value, keys, err = e.reader.startOfPath(m, keys)
	case e.path.variable == "$meta" && len(keys) > 0:
		if entry, ok := m.Meta[keys[0]]; ok {
			value = e.reader.metaValue(entry)
		}
		keys = keys[1:]
	default:
		value, err = e.reader.variable(e.path.variable, m)
	}
	for _, key := range keys {
		object, ok := value.(map[string]any)
		if !ok && value != nil {
			return nil, false
		}
		value = object[key]
	}
	return value, err == nil || isValidText(value)
}

// isValidText reports whether a value is certain to contain no invalid bytes. Such a value is used
// even if the body has invalid bytes elsewhere, so that the message still gets its key.
func isValidText(value any) bool {
	switch value := value.(type) {
	case string:
		return !strings.ContainsRune(value, utf8.RuneError)
	case json.Number, bool:
		return true
	}
	return false
}

func (e *expression) run(ctx context.Context, m *devices.Message) (value any, ok bool, err error) {
	// Fields and keys are computed at intake, outside of any device call. Nothing else
	// would recover a panic in a library there.
	defer func() {
		if cause := recover(); cause != nil {
			value = nil
			ok = false
			err = permanent("jq: %s", truncated(cause))
		}
	}()
	var input any
	if !e.reads.isEmpty() {
		if input, err = e.reader.selectedInput(m, e.reads); err != nil {
			return nil, false, err
		}
	}
	values := make([]any, len(e.variables))
	for i, name := range e.variables {
		if name == runVariable {
			values[i] = &functionRun{ctx, e, m}
		} else if values[i], err = e.reader.variable(name, m); err != nil {
			return nil, false, err
		}
	}
	results := e.code.RunWithContext(ctx, input, values...)
	for {
		next, more := results.Next()
		if !more {
			if err := checkDepth(ctx, value, e.limits.Depth); err != nil {
				return nil, false, err
			}
			return value, ok, e.checkReplaced(m, value)
		}
		if err, failed := next.(error); failed {
			return nil, false, e.explain(m, "jq: "+truncated(err))
		}
		if ok {
			return nil, false, permanent("jq gave more than one result; collect them with [ ], or pick one with first( )")
		}
		value, ok = next, true
	}
}

// explain returns a program's error. If the body looks like JSON but is invalid, it adds the syntax error.
func (e *expression) explain(m *devices.Message, text string) error {
	if !e.reads.isEmpty() {
		if broken := formats.JSONSyntaxError(m); broken != nil {
			return permanent("%s (%w)", text, broken)
		}
	}
	return permanent("%s", text)
}

// checkDepth rejects a result that would overflow the stack when it is encoded. It stops when
// ctx ends, because shared references can make a small value take exponential time to walk.
func checkDepth(ctx context.Context, value any, limit int) error {
	if withinDepth(ctx, value, limit) {
		return nil
	}
	return permanent("the result of jq is nested deeper than the limit of %d", limit)
}

func withinDepth(ctx context.Context, value any, depth int) bool {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			if depth == 0 || !withinDepth(ctx, item, depth-1) {
				return false
			}
		}
	case map[string]any:
		for _, item := range value {
			if depth == 0 || !withinDepth(ctx, item, depth-1) {
				return false
			}
		}
	default:
		return true
	}
	return depth > 0 && ctx.Err() == nil
}
