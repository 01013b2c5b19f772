package main

import (
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/goccl/goccl/algo"
)

func newAlgoListCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List the shipped algorithms",
		Example: "  goccl algo list --json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			type row struct {
				Name        string   `json:"name"`
				Collectives []string `json:"collectives"`
				Summary     string   `json:"summary"`
			}
			var rows []row
			for _, e := range algo.Catalog() {
				r := row{Name: e.Name, Summary: e.Summary}
				for _, c := range e.Collectives {
					r.Collectives = append(r.Collectives, c.String())
				}
				rows = append(rows, r)
			}
			if asJSON {
				return writeJSON(cmd.OutOrStdout(), rows)
			}
			table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
			_, _ = fmt.Fprintln(table, "NAME\tCOLLECTIVES\tSUMMARY") // Flush reports a failure
			for _, r := range rows {
				_, _ = fmt.Fprintf(table, "%s\t%s\t%s\n", r.Name, strings.Join(r.Collectives, ", "), r.Summary)
			}
			return table.Flush()
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}
