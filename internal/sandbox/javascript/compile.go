package javascript

import (
	"errors"
	"fmt"
	"strings"

	"github.com/dop251/goja"
	"github.com/dop251/goja/file"
	"github.com/dop251/goja/parser"
)

// A script is wrapped in a function, so that it can use return. The head adds one line.
const (
	head     = "(function () {\n"
	tail     = "\n})"
	fileName = "script"
)

// compile returns a program whose value is the script as a function. With an error it also
// returns the position of the wrong byte in source, counted from 1, or 0 if that is unknown.
func compile(source string) (program *goja.Program, position int, err error) {
	// Source maps are disabled, because goja would read the file that a comment names.
	tree, err := goja.Parse(fileName, head+source+tail, parser.WithDisableSourceMaps)
	if err == nil {
		if len(tree.Body) != 1 {
			endOfFunction := int(tree.Body[0].Idx1()) - tree.File.Base() - len(head)
			return nil, endOfFunction, errors.New("the script has a } that closes nothing")
		}
		program, err = goja.CompileAST(tree, true)
	}
	syntax, ok := errors.AsType[*goja.CompilerSyntaxError](err)
	if !ok || syntax.File == nil {
		return program, 0, err
	}
	if syntax.Offset >= len(head)+len(source) {
		return nil, len(source), errors.New("the script ends too soon, or its brackets do not pair up")
	}
	return nil, syntax.Offset - len(head) + 1, errors.New(syntax.Message + describePosition(syntax.File.Position(syntax.Offset)))
}

func describePosition(p file.Position) string {
	return fmt.Sprintf(" at line %d, character %d of the script", p.Line-strings.Count(head, "\n"), p.Column)
}

// thrownAt describes the innermost position of the script in a stack, or returns "" if there is none.
func thrownAt(stack []goja.StackFrame) string {
	for _, frame := range stack {
		if frame.SrcName() == fileName {
			return describePosition(frame.Position())
		}
	}
	return ""
}
