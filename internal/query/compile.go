package query

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/itchyny/gojq"

	"github.com/sluice-engine/sluice/internal/worker"
)

// runVariable carries an [xpathRun] to the xpath function, since gojq gives a
// function no other way to the message. Programs cannot name it.
const runVariable = "$__run"

func compile(source, language string, limits Limits) (*expression, error) {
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
	found := outline(tree)
	if language == languageReplyJQ {
		lowerHeaderNames(found)
	}
	limits = limits.withDefaults()
	e := &expression{
		source:  source,
		limits:  limits,
		reader:  newReader(limits.Depth),
		program: &worker.Program{Source: worker.Source{Language: language, Text: source, Depth: limits.Depth}},
		reads:   selectionOf(tree),
		cost:    costOf(tree, false),
		path:    plainPath(tree),
	}
	paths := xpaths{}
	if err := e.link(found, paths); err != nil {
		return nil, err
	}
	e.readsText = slices.Contains(e.variables, "$body") || slices.Contains(e.variables, runVariable)
	options := []gojq.CompilerOption{gojq.WithVariables(e.variables)}
	if slices.Contains(e.variables, runVariable) {
		prelude, err := gojq.Parse("def xpath($path): _xpath(" + runVariable + "; $path);")
		if err != nil {
			return nil, fmt.Errorf("defining xpath: %w", err)
		}
		tree.FuncDefs = append(prelude.FuncDefs, tree.FuncDefs...)
		options = append(options, gojq.WithFunction("_xpath", 2, 2, paths.call))
	}
	if e.code, err = gojq.Compile(tree, options...); err != nil {
		return nil, undefined(source, language, err)
	}
	return e, nil
}

// link notes the variables that the program needs, compiles its constant
// XPaths, and refuses what reaches outside the message.
func (e *expression) link(names names, paths xpaths) error {
	for _, call := range names.calls {
		variable := ""
		refuse := func(err error) error {
			return atCall(e.source, call.Name, err, func(args []*gojq.Query) bool { return fmt.Sprint(args) == fmt.Sprint(call.Args) })
		}
		switch name := call.Name; {
		case name == runVariable || name == "_xpath":
			return refuse(fmt.Errorf("%s is reserved", name))
		case names.defined[name]:
			// The program's own function may hide ours in one scope only.
			if name == "xpath" {
				variable = runVariable
			}
		case name == "$ENV" || name == "env":
			return refuse(errors.New("jq cannot read the environment; write ${NAME} to have a variable filled in"))
		case slices.Contains([]string{"input", "inputs", "input_filename", "debug", "stderr", "halt", "halt_error", "modulemeta"}, name):
			return refuse(fmt.Errorf("%s is not available: jq sees only the message", name))
		case name == "xpath" && len(call.Args) == 1:
			variable = runVariable
			if path, ok := constantString(call.Args[0]); ok {
				if err := paths.add(path); err != nil {
					return refuse(err)
				}
			}
		case isMessageVariable(name), isReplyVariable(name) && e.program.Language == languageReplyJQ:
			variable = name
		}
		if variable != "" && !slices.Contains(e.variables, variable) {
			e.variables = append(e.variables, variable)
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
		return &Mistake{errors.New("the jq ends too soon"), max(0, len(strings.TrimRight(source, " \t\r\n"))-1)}
	}
	before := source[:max(0, min(parse.Offset-len(parse.Token), len(source)))]
	line := before[strings.LastIndexByte(before, '\n')+1:]
	where := fmt.Sprintf("character %d", utf8.RuneCountInString(line)+1)
	if strings.Contains(strings.TrimSpace(source), "\n") {
		where = fmt.Sprintf("line %d, %s", strings.Count(before, "\n")+1, where)
	}
	if parse.Token == "'" {
		return &Mistake{fmt.Errorf("unexpected ' at %s of the jq; its strings take double quotes", where), len(before)}
	}
	return &Mistake{fmt.Errorf("%w at %s of the jq", err, where), len(before)}
}
