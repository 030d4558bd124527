package cli

import (
	"cmp"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/sluice-engine/sluice/engine/config"
)

// starters has the files of each template. They are not named *.yaml, so that no walk of the source takes them for a channel.
//
//go:embed starter
var starters embed.FS

// A starter is one template of a first channel.
type starter struct {
	name string
	// suffixes end the names of its files.
	suffixes []string
	// advice says how to send a message. Its arguments are the channel's name, and the path of its last file.
	advice string
}

var templates = map[string]starter{
	"http": {"orders", []string{".yaml", ".test.yaml"}, `From another terminal, send it an order. It ends up in out/%[1]s.jsonl.

  curl -d '{"order_id": "A-1", "status": "paid", "total": 42}' http://127.0.0.1:8081/%[1]s
`},
	"hl7": {"admissions", []string{".yaml", ".test.yaml", ".hl7"}, `From another terminal, send it an admission. It ends up in out/%[1]s.hl7.

  sluice hl7 send 127.0.0.1:2575 %[2]s

An identical message is acknowledged as a duplicate, and not stored. To send another, edit the file.
`},
}

const schemaFile = "sluice.schema.json"

type initCommand struct {
	Dir      string  `arg:"" default:"." help:"The folder to write to, which is created if necessary (the current folder)."`
	Name     *string `placeholder:"NAME" help:"The name of the channel, and of its files (orders, or admissions for hl7)."`
	Template string  `default:"http" enum:"http,hl7" help:"What the channel takes in: http or hl7 (${default})."`
}

func (c *initCommand) Run(p *process) error {
	loader := config.Loader{Kinds: p.kinds}
	template := templates[c.Template]
	name := *cmp.Or(c.Name, &template.name)
	if problems := config.CheckChannelName(name); problems != nil {
		return fmt.Errorf("--name: %s", problems[0].Text)
	}
	quoted := name
	if strings.EqualFold(quoted, "null") {
		quoted = `"` + quoted + `"`
	}
	fill := strings.NewReplacer("QUOTED_NAME", quoted, "NAME", name).Replace
	type newFile struct{ path, text string }
	var files []newFile
	for _, suffix := range template.suffixes {
		text, _ := starters.ReadFile("starter/" + c.Template + suffix + ".txt") // it is embedded
		path := filepath.Join(c.Dir, name+suffix)
		if _, err := os.Lstat(path); err == nil {
			return fmt.Errorf("%s exists, so nothing was written; choose another folder or --name", path)
		}
		files = append(files, newFile{path, fill(string(text))})
	}
	if file := loader.Index(c.Dir)[name]; file != "" {
		return fmt.Errorf("the channel in %s is named %s, so nothing was written; choose another folder or --name", file, name)
	}
	if err := os.MkdirAll(filepath.Clean(c.Dir), 0o777); err != nil {
		return err
	}
	schema := filepath.Join(c.Dir, schemaFile)
	for _, file := range append(files, newFile{schema, string(loader.Schema())}) {
		err := writeNew(file.path, file.text)
		switch {
		case err == nil:
			fmt.Fprintln(p.stdout, "wrote", file.path)
		case file.path == schema && errors.Is(err, fs.ErrExist):
			fmt.Fprintln(p.stdout, "kept ", schema)
		default:
			return err
		}
	}
	fmt.Fprintf(p.stdout, `
Run its tests, and then the channel:

  sluice test %[1]s
  sluice serve --channels %[1]s --watch

`, shellPath(c.Dir))
	fmt.Fprintf(p.stdout, template.advice, name, shellPath(files[len(files)-1].path))
	return nil
}

// writeNew fails if the file exists.
func writeNew(file, text string) error {
	f, err := os.OpenFile(file, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	_, err = f.WriteString(text)
	return errors.Join(err, f.Close())
}

// shellPath returns a path as one argument of a shell's command.
func shellPath(path string) string {
	path = filepath.Clean(path)
	if strings.HasPrefix(path, "-") {
		path = "./" + path
	}
	if regexp.MustCompile(`^[\w./-]+$`).MatchString(path) {
		return path
	}
	return "'" + strings.ReplaceAll(path, "'", `'\''`) + "'"
}
