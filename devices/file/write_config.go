package file

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/format/formats"
)

// WriteConfig holds the settings of a file-write device.
type WriteConfig struct {
	Path    devices.Template `yaml:"path" required:"true" doc:"The file to write, absolute or relative to the server's working folder; missing folders are created. In a placeholder's value, all but letters, digits, -_(),=@# and inner dots and spaces is percent-encoded. An empty value at the start of a name becomes %."`
	Append  bool             `yaml:"append" doc:"Adds each body to the file as a line, instead of replacing the file. Writers take an advisory lock, except on Windows. In batch mode the appends to one file share one sync, and pass or fail together."`
	Header  string           `yaml:"header" doc:"A line that begins each new file, such as the names of the columns."`
	Charset string           `yaml:"charset" doc:"The charset to write the text in, such as windows-1252. A character that it lacks errors the message. By default the bytes stay as they are."`
}

// Validate implements [devices.Validator].
func (c WriteConfig) Validate() []devices.Problem {
	problems := slices.Concat(c.pathProblems(), formats.CharsetProblems(c.Charset))
	if _, err := newEncoder(c); err != nil && problems == nil {
		return []devices.Problem{{Key: []string{"header"}, Text: err.Error()}}
	}
	return problems
}

func (c WriteConfig) pathProblems() []devices.Problem {
	if c.Path == nil {
		return nil
	}
	sample := strings.Join(c.Path.Literals(), "x")
	_, name := filepath.Split(sample)
	if name == "" || name == "." || name == ".." {
		return []devices.Problem{{Key: []string{"path"}, Text: "the path must end in a file's name, such as out/{{ $id }}.json"}}
	}
	if strings.ContainsAny(sample, "\x00\r\n") {
		return []devices.Problem{{Key: []string{"path"}, Text: "the path cannot contain a line break or a NUL"}}
	}
	return nil
}

// Describe implements [devices.Describer].
func (c WriteConfig) Describe() string {
	if c.Append {
		return "append to " + c.Path.String()
	}
	return "write " + c.Path.String()
}

// Rehearse implements [devices.Rehearser].
func (c WriteConfig) Rehearse(_ devices.Env, outside devices.Outside) (any, error) {
	e, err := newEncoder(c)
	return &writer{WriteConfig: c, encoder: e, outside: outside}, err
}

// WriteKind returns the file-write kind.
func WriteKind() devices.Kind {
	return devices.DestinationKind("file-write", "Writes each message's body to a file, or appends it to one.",
		WriteConfig{},
		func(c WriteConfig, env devices.Env) (devices.Processor, error) {
			e, err := newEncoder(c)
			return &writer{WriteConfig: c, encoder: e, appender: appender{log: env.Log, encoder: e, files: map[string]*appendQueue{}}}, err
		})
}
