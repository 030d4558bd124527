package cli

import (
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/sluice-engine/sluice/engine/config"
)

// The starter's files are not named *.yaml, so that no walk of the source takes them for a channel.
var (
	//go:embed starter/channel.yaml.txt
	starterChannel string
	//go:embed starter/channel.test.yaml.txt
	starterTests string
)

const schemaFile = "sluice.schema.json"

type initCommand struct {
	Dir  string `arg:"" default:"." help:"The folder to write to, which is created if necessary (the current folder)."`
	Name string `default:"orders" placeholder:"NAME" help:"The name of the channel, and of its files (${default})."`
}

func (c *initCommand) Run(p *process) error {
	loader := config.Loader{Kinds: p.kinds}
	if problems := config.CheckChannelName(c.Name); problems != nil {
		return fmt.Errorf("--name: %s", problems[0].Text)
	}
	quoted := c.Name
	if strings.EqualFold(quoted, "null") {
		quoted = `"` + quoted + `"`
	}
	fill := strings.NewReplacer("QUOTED_NAME", quoted, "NAME", c.Name).Replace
	channel := filepath.Join(c.Dir, c.Name+".yaml")
	tests := filepath.Join(c.Dir, c.Name+".test.yaml")
	schema := filepath.Join(c.Dir, schemaFile)
	for _, file := range []string{channel, tests} {
		if _, err := os.Lstat(file); err == nil {
			return fmt.Errorf("%s exists, so nothing was written; choose another folder or --name", file)
		}
	}
	if file := loader.Index(c.Dir)[c.Name]; file != "" {
		return fmt.Errorf("the channel in %s is named %s, so nothing was written; choose another folder or --name", file, c.Name)
	}
	if err := os.MkdirAll(filepath.Clean(c.Dir), 0o777); err != nil {
		return err
	}
	files := []struct{ path, text string }{{channel, fill(starterChannel)}, {tests, fill(starterTests)}, {schema, string(loader.Schema())}}
	for _, file := range files {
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

From another terminal, send it an order. It ends up in out/%[2]s.jsonl.

  curl -d '{"order_id": "A-1", "status": "paid", "total": 42}' http://127.0.0.1:8081/%[2]s
`, shellPath(c.Dir), c.Name)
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
