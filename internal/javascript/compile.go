package javascript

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

// compile returns a program whose value is the script as a function. With an
// error it returns the byte of source at fault, counted from 1, or 0 if that is not known.
func compile(source string) (program *goja.Program, fault int, err error) {
	// A source map would be read from the file that a comment names.
	tree, err := goja.Parse(fileName, head+source+tail, parser.WithDisableSourceMaps)
	if err == nil {
		if len(tree.Body) != 1 {
			return nil, int(tree.Body[0].Idx1()) - tree.File.Base() - len(head), errors.New("the script has a } that closes nothing")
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
	return nil, syntax.Offset - len(head) + 1, errors.New(syntax.Message + at(syntax.File.Position(syntax.Offset)))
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
