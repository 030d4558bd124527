package reference

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// listedCommand matches a command in the program's help, with the summary below it.
var listedCommand = regexp.MustCompile(`(?m)^  ([a-z][a-z0-9-]*(?: [a-z][a-z0-9-]*)?).*\n((?:    .*\n)+)`)

// Commands returns the page with the help of every command. help returns what
// --help prints after the given words.
func Commands(help func(command ...string) (string, error)) (string, error) {
	overview, err := help()
	if err != nil {
		return "", err
	}
	_, list, _ := strings.Cut(overview, "\nCommands:\n")
	commands := listedCommand.FindAllStringSubmatch(list, -1)
	if len(commands) == 0 {
		return "", errors.New("the program's help lists no commands")
	}

	page := newPage("Commands")
	page.WriteString("\n| Command | Does |\n|---|---|\n")
	for _, command := range commands {
		name := command[1]
		summary := strings.Join(strings.Fields(command[2]), " ")
		fmt.Fprintf(page, "| [`%s`](#sluice-%s) | %s |\n", name, strings.ReplaceAll(name, " ", "-"), escape(firstSentence(summary)))
	}
	for _, command := range commands {
		name := command[1]
		text, err := help(strings.Fields(name)...)
		if err != nil {
			return "", err
		}
		fmt.Fprintf(page, "\n## sluice %s\n\n```text\n%s\n```\n", name, strings.TrimSpace(text))
	}
	return page.String(), nil
}

func firstSentence(text string) string {
	return strings.TrimSpace(strings.SplitAfterN(text, ". ", 2)[0])
}
