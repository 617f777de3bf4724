#!/bin/bash
# Enters receipts on the demo's server, which `manager/deskgate/src/demo/receipts.rs` describes.
labels=(Supplier Reference Item Quantity)
F3=$'\eOR' F10=$'\e[21~'

show() {
    printf '\e[?25l\e[H\e[2J\n  %s\n\n' "$1"
    printf '  %s\n\n' "${@:2}"
}

read_key() {
    IFS= read -rsN1 key || exit
    while [[ $key = $'\e'* && ! $key =~ ^.(O.|\[.*[A-Z~])$ ]] && IFS= read -rsN1 -t 0.5 more; do key+=$more; done
}

post() {
    local IFS=$'\t' answer='ERROR The server cannot be reached'
    if exec 3<>/dev/tcp/receipts.test/7300; then
        echo "POST$IFS${values[*]}" >&3
        IFS= read -r answer <&3
        exec 3>&-
    fi
    show RESULT "${answer/$IFS/ }" 'Enter=Menu'
    read_key
}

enter_receipt() {
    local values=('' '' '' '') field=0 lines marks
    while :; do
        lines=() marks=(' ' ' ' ' ' ' ')
        marks[field]='>'
        for index in "${!labels[@]}"; do
            printf -v 'lines[index]' '%s %-11s%s' "${marks[index]}" "${labels[index]}" "${values[index]}"
        done
        show 'GOODS RECEIPT' "${lines[@]}" 'F3=Menu  F10=Post'
        read_key
        case $key in
            $'\t' | $'\n') field=$(((field + 1) % 4)) ;;
            $'\x7f' | $'\b') values[field]=${values[field]%?} ;;
            "$F3") return ;;
            "$F10")
                show 'CONFIRM POSTING' 'Post this receipt? Y/N'
                read_key
                if [[ $key = [Yy] ]]; then post; return; fi
                ;;
            [[:print:]]) values[field]=${values[field]:0:29}$key ;;
        esac
    done
}

stty -echo -icanon -isig
while :; do
    show 'MAIN MENU' '1  Enter a receipt' '9  Month end'
    read_key
    case $key in
        1) enter_receipt ;;
        9) show 'MONTH END' 'Any key closes the period' && read_key ;;
    esac
done
