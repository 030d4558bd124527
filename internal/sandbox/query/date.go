package query

import (
	"fmt"
	"slices"
	"time"

	"github.com/itchyny/gojq"
)

// dateFunctions are the functions of jq that are replaced, because they refuse a fraction of a second.
var dateFunctions = []string{"fromdate", "fromdateiso8601"}

// defineDateFunctions adds the replacements to a program that calls one of them.
func defineDateFunctions(tree *gojq.Query, calls []*gojq.Func) []gojq.CompilerOption {
	if !slices.ContainsFunc(calls, func(f *gojq.Func) bool { return slices.Contains(dateFunctions, f.Name) }) {
		return nil
	}
	call := &gojq.Query{Term: &gojq.Term{Type: gojq.TermTypeFunc, Func: &gojq.Func{Name: "_fromdate"}}}
	for _, name := range dateFunctions {
		tree.FuncDefs = slices.Insert(tree.FuncDefs, 0, &gojq.FuncDef{Name: name, Body: call})
	}
	return []gojq.CompilerOption{gojq.WithFunction("_fromdate", 0, 0, fromDate)}
}

// fromDate returns the seconds since 1970.
func fromDate(value any, _ []any) any {
	text, _ := value.(string)
	for _, zone := range []string{"Z07:00", "Z0700", "Z07"} {
		if t, err := time.Parse("2006-1-2T15:4:5"+zone, text); err == nil {
			return float64(t.Unix()) + float64(t.Nanosecond())/1e9
		}
	}
	return fmt.Errorf("fromdate takes a time with its zone, such as 2026-03-04T13:05:00.250Z, not %s; for another form use strptime", gojq.Preview(value))
}
