package query

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/itchyny/gojq"

	"github.com/sluice-engine/sluice/internal/format/formats"
	"github.com/sluice-engine/sluice/internal/sandbox/worker"
)

// unavailableFunctions are the functions of jq that access its process or its other inputs.
const unavailableFunctions = "input inputs input_filename debug stderr halt halt_error modulemeta"

func compile(source, language string, limits Limits, scope Scope) (*expression, error) {
	tree, err := gojq.Parse(source)
	if err != nil {
		return nil, syntaxError(source, err)
	}
	if len(tree.Imports) > 0 || tree.Meta != nil {
		return nil, errors.New("jq cannot import modules here")
	}
	if tree.Term == nil && tree.Left == nil {
		return nil, errors.New("the jq is empty; write . for the whole body")
	}
	found := summarize(tree)
	if language == languageReplyJQ {
		lowerHeaderNames(found)
	}
	limits = limits.withDefaults()
	e := &expression{
		source:  source,
		limits:  limits,
		scope:   scope,
		tree:    tree,
		reader:  newReader(limits.Depth),
		program: &worker.Program{Source: worker.Source{Language: language, Text: source, Depth: limits.Depth}},
		reads:   selectionOf(tree),
		cost:    costOf(tree, false),
		path:    plainPath(tree),
	}
	if err := e.resolveNames(found); err != nil {
		return nil, err
	}
	e.readsText = slices.ContainsFunc(e.variables, func(name string) bool { return isBodyVariable(name) || name == runVariable })
	options := []gojq.CompilerOption{gojq.WithVariables(e.variables)}
	options = append(options, defineDateFunctions(tree, found.calls)...)
	for _, f := range e.functions {
		option, err := defineFunction(tree, f)
		if err != nil {
			return nil, err
		}
		options = append(options, option)
	}
	if e.code, err = gojq.Compile(tree, options...); err != nil {
		return nil, explainUndefined(source, language, err)
	}
	return e, nil
}

// resolveNames records the variables and the formats' functions that the program needs, checks the
// constant arguments of those, and rejects functions that access anything but the message.
func (e *expression) resolveNames(names programSummary) error {
	for _, call := range names.calls {
		variable := ""
		reject := func(err error) error {
			sameArgs := func(args []*gojq.Query) bool { return fmt.Sprint(args) == fmt.Sprint(call.Args) }
			return atCall(e.source, call.Name, err, sameArgs)
		}
		function, isFunction := functionNamed(strings.TrimPrefix(call.Name, "_"))
		switch name := call.Name; {
		case name == runVariable, isFunction && name != function.Name:
			return reject(fmt.Errorf("%s is reserved", name))
		case names.defined[name]:
			// The program defines this name, but perhaps in one scope only, so the built-in may still be needed.
			if isFunction {
				variable = runVariable
			}
		case name == "$ENV" || name == "env":
			return reject(errors.New("jq cannot read the environment; write ${NAME} to have a variable filled in"))
		case isOneOf(name, unavailableFunctions):
			return reject(fmt.Errorf("%s is not available: jq sees only the message", name))
		case isFunction && len(call.Args) == 1:
			variable = runVariable
			if argument, ok := constantString(call.Args[0]); ok {
				if err := function.Check(argument); err != nil {
					return reject(err)
				}
			}
		case isMessageVariable(name), isReplyVariable(name) && e.program.Language == languageReplyJQ:
			variable = name
		}
		if variable != "" && !slices.Contains(e.variables, variable) {
			e.variables = append(e.variables, variable)
		}
		if variable == runVariable && !slices.ContainsFunc(e.functions, func(f formats.Function) bool { return f.Name == function.Name }) {
			e.functions = append(e.functions, function)
		}
	}
	return nil
}

func syntaxError(source string, err error) error {
	var parse *gojq.ParseError
	if !errors.As(err, &parse) {
		return err
	}
	if err.Error() == "unexpected EOF" {
		lastByte := max(0, len(strings.TrimRight(source, " \t\r\n"))-1)
		return &SourceError{errors.New("the jq ends too soon"), lastByte}
	}
	before := source[:max(0, min(parse.Offset-len(parse.Token), len(source)))]
	line := before[strings.LastIndexByte(before, '\n')+1:]
	where := fmt.Sprintf("character %d", utf8.RuneCountInString(line)+1)
	if strings.Contains(strings.TrimSpace(source), "\n") {
		where = fmt.Sprintf("line %d, %s", strings.Count(before, "\n")+1, where)
	}
	if parse.Token == "'" {
		return &SourceError{fmt.Errorf("unexpected ' at %s of the jq; its strings take double quotes", where), len(before)}
	}
	return &SourceError{fmt.Errorf("%w at %s of the jq", err, where), len(before)}
}
