"""Shows users what their jobs do: progress bars, an event log, a web page and drawings of lineage.

`monitor` ties these to an application's events. `history` folds the events into a record, `views` and
`diagnosis` turn that into the page's data, and `server` and `report` deliver the page live or as a file.
Nothing here can change a job. It imports only `core` and, to draw lineage, `plan`.
"""
