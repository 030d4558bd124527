package query

import (
	"context"
	"fmt"
	"slices"

	"github.com/itchyny/gojq"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/format"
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

// checkKeys gives the constant keys of a program to those of its functions that check them.
func checkKeys(functions []formats.Function, found programSummary) error {
	for _, f := range functions {
		if f.CheckKey == nil {
			continue
		}
		for _, t := range found.terms {
			indexes := []*gojq.Index{t.Index}
			for _, suffix := range t.SuffixList {
				indexes = append(indexes, suffix.Index)
			}
			for _, index := range indexes {
				key, _ := constantKey(index)
				if err := f.CheckKey(key); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// filterOf returns the format's filter that a call uses, and reports whether there is one.
func filterOf(call *gojq.Func) (format.Filter, bool) {
	for _, f := range formats.Filters() {
		if f.Name == call.Name && f.MinArguments <= len(call.Args) && len(call.Args) <= f.MaxArguments {
			return f, true
		}
	}
	return format.Filter{}, false
}

// checkFilter checks the first argument of a format's filter, if that is a constant.
func checkFilter(call *gojq.Func) error {
	f, isFilter := filterOf(call)
	if !isFilter || f.Check == nil || len(call.Args) == 0 {
		return nil
	}
	if argument, ok := constantString(call.Args[0]); ok {
		return f.Check(argument)
	}
	return nil
}

func defineFilters() (options []gojq.CompilerOption) {
	for _, f := range formats.Filters() {
		options = append(options, gojq.WithFunction(f.Name, f.MinArguments, f.MaxArguments, func(input any, arguments []any) any {
			result, err := f.Call(input, arguments)
			if err != nil {
				return fmt.Errorf("%s: %w", f.Name, err)
			}
			return result
		}))
	}
	return options
}

// growthOf returns the growth of a call of a format's function or filter, or 0 if that is not known.
// repeated is as in [costOf]: a function could then copy much of the message each time.
func growthOf(call *gojq.Func, repeated bool) int {
	if f, isFunction := functionNamed(call.Name); isFunction && !repeated {
		return f.Growth
	}
	f, _ := filterOf(call)
	return f.Growth
}
