package query

import (
	"context"
	"fmt"
	"slices"

	"github.com/itchyny/gojq"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/format/formats"
)

// runVariable passes a [functionRun] to the functions of formats, such as xpath, because gojq
// gives a function no other access to the message. Programs may not use the name.
const runVariable = "$__run"

// A functionRun is what a format's function needs of one evaluation.
type functionRun struct {
	ctx        context.Context
	expression *expression
	message    *devices.Message
}

// functionNamed returns a format's function, and reports whether there is one with that name.
func functionNamed(name string) (formats.Function, bool) {
	all := formats.Functions()
	i := slices.IndexFunc(all, func(f formats.Function) bool { return f.Name == name })
	if i < 0 {
		return formats.Function{}, false
	}
	return all[i], true
}

// defineFunction adds a definition to a program. It passes the run to a Go function, whose name begins with _.
func defineFunction(tree *gojq.Query, f formats.Function) (gojq.CompilerOption, error) {
	prelude, err := gojq.Parse(fmt.Sprintf("def %s($argument): _%[1]s(%s; $argument);", f.Name, runVariable))
	if err != nil {
		return nil, fmt.Errorf("defining %s: %w", f.Name, err)
	}
	tree.FuncDefs = append(prelude.FuncDefs, tree.FuncDefs...)
	return gojq.WithFunction("_"+f.Name, 2, 2, func(_ any, args []any) any {
		run := args[0].(*functionRun)
		argument, ok := args[1].(string)
		if !ok {
			return fmt.Errorf("%s takes a string, not %s", f.Name, gojq.Preview(args[1]))
		}
		e := run.expression
		result, err := f.CallOn(run.ctx, run.message, argument, e.limits.Depth, e.namespaces)
		if err != nil {
			return err
		}
		return result
	}), nil
}
