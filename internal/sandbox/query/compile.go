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

// compile compiles a program with the definitions that it needs, and checks its use of the tables.
func (s Scope) compile(source, language string, limits Limits) (*expression, error) {
	tree, err := parse(source)
	if err != nil {
		return nil, err
	}
	limits = limits.withDefaults()
	program := worker.Source{Language: language, Text: source, Definitions: s.Library.neededBy(tree), Depth: limits.Depth}
	e, err := build(tree, program, limits)
	if err != nil {
		return nil, err
	}
	e.namespaces = s.Namespaces
	e.findRow = s.Tables.Find
	if !e.usesTables {
		return e, nil
	}
	e.constantSize += s.Tables.WidestRow()
	return e, e.checkLookups(s.Tables)
}

func parse(source string) (*gojq.Query, error) {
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
	return tree, nil
}

// link adds the imported definitions to tree, the parsed text of the program. It returns the tree to analyze.
func link(tree *gojq.Query, program worker.Source) (analyzed *gojq.Query, err error) {
	if program.Definitions == "" {
		return tree, nil
	}
	imported, err := gojq.Parse(program.Definitions)
	if err != nil {
		return nil, fmt.Errorf("reading the imported definitions: %w", err)
	}
	tree.FuncDefs = slices.Concat(imported.FuncDefs, tree.FuncDefs)
	if analyzed, ok := inlined(program.Text, imported.FuncDefs); ok {
		return analyzed, nil
	}
	return tree, nil
}

// build analyzes and compiles a program, in the node or in a worker. tree is its parsed text.
func build(tree *gojq.Query, program worker.Source, limits Limits) (*expression, error) {
	analyzed, err := link(tree, program)
	if err != nil {
		return nil, err
	}
	found := summarize(tree)
	if program.Language != languageJQ {
		lowerHeaderNames(found)
	}
	e := &expression{
		source:       program.Text,
		limits:       limits,
		tree:         analyzed,
		reader:       newReader(limits.Depth),
		program:      &worker.Program{Source: program},
		reads:        selectionOf(analyzed),
		cost:         costOf(analyzed, false),
		constantSize: len(program.Text) + len(program.Definitions),
		path:         plainPath(analyzed),
	}
	if err := e.resolveNames(found); err != nil {
		return nil, err
	}
	if err := checkKeys(e.functions, found); err != nil {
		return nil, err
	}
	e.readsText = slices.ContainsFunc(e.variables, func(name string) bool { return isBodyVariable(name) || name == runVariable })

	// The built-in definitions go into a copy, so that e.tree has only what the author wrote.
	complete := *tree
	complete.FuncDefs = slices.Clone(tree.FuncDefs)
	options := []gojq.CompilerOption{gojq.WithVariables(e.variables)}
	options = append(options, defineDateFunctions(&complete, found.calls)...)
	options = append(options, defineFilters()...)
	options = append(options, e.defineLookup(&complete, found.calls)...)
	for _, f := range e.functions {
		option, err := defineFunction(&complete, f)
		if err != nil {
			return nil, err
		}
		options = append(options, option)
	}
	if e.code, err = gojq.Compile(&complete, options...); err != nil {
		return nil, explainUndefined(program.Text, program.Language, err)
	}
	return e, nil
}

// resolveNames records the variables and the formats' functions that the program needs, checks the
// constant arguments of those, and rejects functions that access anything but the message.
func (e *expression) resolveNames(names programSummary) error {
	for _, call := range names.calls {
		variable := ""
		reject := func(err error) error { return atSameCall(e.source, call, err) }
		function, isFunction := functionNamed(strings.TrimPrefix(call.Name, "_"))
		switch name := call.Name; {
		case name == runVariable, isFunction && name != function.Name:
			return reject(fmt.Errorf("%s is reserved", name))
		case names.defined[signature{name, len(call.Args)}]:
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
		case isMessageVariable(name), slices.Contains(extraVariables[e.program.Language], name):
			variable = name
		default:
			if err := checkFilter(call); err != nil {
				return reject(err)
			}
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
