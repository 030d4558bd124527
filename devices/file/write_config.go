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
	Path    devices.Template `yaml:"path" required:"true" doc:"The file to write, absolute or relative to the server's working folder, or sftp://user@host:port/path or s3://bucket/key. Missing folders are created. In a placeholder's value, all but letters, digits, -_(),=@# and inner dots and spaces is percent-encoded. An empty value at the start of a name becomes %. A URL needs + or / between placeholders, unless $id or $idempotency_key makes it unique."`
	Append  bool             `yaml:"append" doc:"Adds each body to the file as a line, instead of replacing the file. The file must be local. Writers take an advisory lock, except on Windows. In batch mode the appends to one file share one sync, and pass or fail together."`
	Header  string           `yaml:"header" doc:"A line that begins each new file, such as the names of the columns."`
	Charset string           `yaml:"charset" doc:"The charset to write the text in, such as windows-1252. A character that it lacks errors the message. By default the bytes stay as they are."`
	Access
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
	to := c.location()
	_, name := filepath.Split(to.path)
	// The first literal must reach beyond the host or bucket, so that no message can choose it.
	if to.isRemote() && strings.Count(c.Path.Literals()[0], "/") < 3 && len(c.Path.Literals()) > 1 {
		return []devices.Problem{{Key: []string{"path"}, Text: "a placeholder cannot choose the user, host or bucket; write those out, and put placeholders after the next /"}}
	}
	if name == "" || name == "." || name == ".." {
		return []devices.Problem{{Key: []string{"path"}, Text: "the path must end in a file's name, such as out/{{ $id }}.json"}}
	}
	if strings.ContainsAny(to.authority+to.path, "\x00\r\n") {
		return []devices.Problem{{Key: []string{"path"}, Text: "the path cannot contain a line break or a NUL"}}
	}
	if !to.isRemote() {
		return c.problems("path", to)
	}
	return slices.Concat(c.problems("path", to), clashProblems(c.Path), devices.Require(!c.Append,
		"append needs a local file: on SFTP and S3 a lost connection could leave half a record, or repeat one; write one file for each message, such as {{ $id }}.json", "append"))
}

// location returns the path with x for each placeholder.
func (c WriteConfig) location() location { return parseLocation(strings.Join(c.Path.Literals(), "x")) }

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
			if to := c.location(); to.isRemote() {
				return &remoteWriter{WriteConfig: c, encoder: e, system: c.remote(to)}, err
			}
			return &writer{WriteConfig: c, encoder: e, appender: appender{log: env.Log, encoder: e, files: map[string]*appendQueue{}}}, err
		})
}
