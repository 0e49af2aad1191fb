# Completion for tokenmill in fish. The program itself lists the candidates.

function __tokenmill_complete
    set -l words (commandline -opc)
    set -l typed (commandline -ct)
    set -l program (string replace -r '^~/' "$HOME/" -- $words[1])
    for line in ($program __complete $words[2..] "$typed" 2>/dev/null)
        if test "$line" = :files
            set -l flag (string match -r -- '^-[^=]*=' "$typed")
            for path in (__fish_complete_path (string replace -r -- '^-[^=]*=' '' "$typed"))
                printf '%s%s\n' "$flag" $path
            end
        else
            printf '%s\n' $line
        end
    end
end

complete -c tokenmill -f -a '(__tokenmill_complete)'
