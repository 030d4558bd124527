package script

import (
	"errors"
	"fmt"
	"strings"

	"github.com/dop251/goja"
	"github.com/dop251/goja/file"
	"github.com/dop251/goja/parser"
)

// A script is the body of a function, so that it can return. The head takes one line.
const (
	head     = "(function () {\n"
	tail     = "\n})"
	fileName = "script"
)

// compile returns a program whose value is the script as a function.
func compile(source string) (*goja.Program, error) {
	// A source map would be read from the file that a comment names.
	tree, err := goja.Parse(fileName, head+source+tail, parser.WithDisableSourceMaps)
	var program *goja.Program
	if err == nil {
		if len(tree.Body) != 1 {
			return nil, errors.New("the script has a } that closes nothing")
		}
		program, err = goja.CompileAST(tree, true)
	}
	syntax, ok := errors.AsType[*goja.CompilerSyntaxError](err)
	if !ok || syntax.File == nil {
		return program, err
	}
	if syntax.Offset >= len(head)+len(source) {
		return nil, errors.New("the script ends too soon, or its brackets do not pair up")
	}
	return nil, errors.New(syntax.Message + at(syntax.File.Position(syntax.Offset)))
}

func at(p file.Position) string {
	return fmt.Sprintf(" at line %d, character %d of the script", p.Line-strings.Count(head, "\n"), p.Column)
}

// thrownAt names the innermost place of the script in a stack, if it has one.
func thrownAt(stack []goja.StackFrame) string {
	for _, frame := range stack {
		if frame.SrcName() == fileName {
			return at(frame.Position())
		}
	}
	return ""
}
