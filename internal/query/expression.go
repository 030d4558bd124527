package query

import (
	"context"
	"encoding/json"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/itchyny/gojq"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/plaintext"
)

type expression struct {
	source string
	limits Limits
	reader *reader
	code   *gojq.Code
	// variables and readsBody say what code needs of a message. Nothing else is built.
	variables []string
	readsBody bool
	// path is set if the program needs neither the interpreter nor a timer. It
	// is then followed even when the message has no time left.
	path *path
}

func (e *expression) Eval(ctx context.Context, m *devices.Message) (any, bool, error) {
	if err := ctx.Err(); err != nil {
		return nil, false, err
	}
	if e.path != nil {
		if value, ok := e.follow(m); ok {
			return value, true, nil
		}
	}
	earlier := m.ProgramTime
	if earlier >= e.limits.Time {
		return nil, false, OutOfTime("jq", e.limits.Time, earlier)
	}
	began := time.Now()
	limited, cancel := context.WithDeadline(ctx, began.Add(e.limits.Time-earlier))
	defer cancel()
	value, ok, err := e.run(limited, m)
	m.ProgramTime += time.Since(began)
	switch {
	case err == nil:
		return value, ok, nil
	case ctx.Err() != nil:
		return nil, false, ctx.Err()
	case limited.Err() != nil:
		return nil, false, OutOfTime("jq", e.limits.Time, earlier)
	}
	return nil, false, err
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
	if e.readsBody {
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
	var input any
	if e.readsBody {
		input, _ = e.reader.input(m) // the program has had it already
	}
	if _, isText := input.(string); isText {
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

func (e *expression) Test(ctx context.Context, m *devices.Message) (bool, error) {
	value, ok, err := e.Eval(ctx, m)
	if err != nil {
		return false, err
	}
	if answer, isBool := value.(bool); isBool {
		return answer, nil
	}
	gave := "nothing"
	if ok {
		gave = gojq.Preview(value)
	}
	return false, e.explain(m, "a condition must give true or false, but this one gave "+gave)
}

func (e *expression) Value(ctx context.Context, m *devices.Message) (devices.Value, bool, error) {
	value, _, err := e.Eval(ctx, m)
	if err != nil {
		return devices.Value{}, false, err
	}
	switch value := value.(type) {
	case nil:
		return devices.Value{}, false, nil
	case string:
		return devices.Text(value), true, nil
	case int:
		return devices.Number(strconv.Itoa(value)), true, nil
	case float64:
		if math.IsNaN(value) { // jq writes it as null
			return devices.Value{}, false, nil
		}
	}
	text, err := gojq.Marshal(value)
	if err != nil {
		return devices.Value{}, false, permanent("jq: %s", brief(err))
	}
	if gojq.TypeOf(value) == "number" {
		return devices.Number(string(text)), true, nil
	}
	return devices.JSON(string(text)), true, nil
}

func (e *expression) String() string { return e.source }
