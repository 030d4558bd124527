package query

import (
	"slices"
	"strings"

	"github.com/itchyny/gojq"
)

// maxInlined limits the text that inlining adds to a program.
const maxInlined = 32 << 10

// An inliner replaces calls with the bodies of their definitions. The result is analyzed as if
// the author had written it, so a definition costs what its body costs. It is never run.
type inliner struct {
	Library
	added int
	// open has the indexes of the definitions that are being expanded.
	open map[int]bool
}

// inlined returns a program with the calls of definitions replaced. It returns false if the
// result would be too large, if a definition is recursive, or if the program or a definition has definitions of its own.
func inlined(source string, definitions []*gojq.FuncDef) (*gojq.Query, bool) {
	in := inliner{Library: newLibrary(definitions), open: map[int]bool{}}
	return in.expand(source, len(definitions), nil)
}

// expand parses text, and replaces its calls of arguments and of the first visible definitions.
func (in *inliner) expand(text string, visible int, arguments map[string]string) (*gojq.Query, bool) {
	in.added += len(text)
	if in.added > maxInlined {
		return nil, false
	}
	tree, err := gojq.Parse(text)
	if err != nil {
		return nil, false
	}
	found := summarize(tree)
	if len(found.defined) > 0 {
		return nil, false
	}
	// The arguments of a call come after it in the list, and are expanded first.
	for _, t := range slices.Backward(found.terms) {
		if t.Type != gojq.TermTypeFunc {
			continue
		}
		var body *gojq.Query
		var ok bool
		if argument, isArgument := arguments[t.Func.Name]; isArgument && len(t.Func.Args) == 0 {
			body, ok = in.expand(argument, 0, nil)
		} else if i, isDefined := in.find(t.Func, visible); isDefined {
			body, ok = in.expandCall(t.Func, i)
		} else {
			continue
		}
		if !ok {
			return nil, false
		}
		replaceCall(t, body)
	}
	return tree, true
}

// expandCall returns the body of the definition with an index, for one call.
func (in *inliner) expandCall(call *gojq.Func, index int) (*gojq.Query, bool) {
	if in.open[index] {
		return nil, false
	}
	in.open[index] = true
	defer delete(in.open, index)
	definition := in.definitions[index]
	arguments := map[string]string{}
	var text strings.Builder
	for i, parameter := range definition.Args {
		name := strings.TrimPrefix(parameter, "$")
		arguments[name] = call.Args[i].String()
		if isVariable(parameter) {
			text.WriteString(name + " as " + parameter + " | ")
		}
	}
	text.WriteString(definition.Body.String())
	return in.expand(text.String(), index+1, arguments)
}

// replaceCall adds parentheses only where they are needed, so that a plain path stays one.
func replaceCall(call *gojq.Term, body *gojq.Query) {
	if body.Term != nil && len(call.SuffixList) == 0 {
		*call = *body.Term
		return
	}
	*call = gojq.Term{Type: gojq.TermTypeQuery, Query: body, SuffixList: call.SuffixList}
}
